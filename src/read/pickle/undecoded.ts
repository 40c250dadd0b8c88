/** What a pickle can hold that is not measured, and whether it stands for floating values. */

import { type Source, startsWith } from "../../bytes/source.js";
import { headOf } from "../magic.js";
import { isText } from "../other-data.js";
import { type Skip, skip, unread } from "../skips.js";
import { Float, LONGEST_TEXT, lastPart, lookUp, type Pickled, type PyObject, textOf } from "./objects.js";
import type { Payloads } from "./storages.js";
import { mayBeFloating, outlineOf } from "./subclasses.js";

/** Classes that only hold what they are given, so that bytes in them are no more than bytes in a dict. */
const CONTAINERS =
  /^(list|dict|set|_codecs\.encode|_io\.BytesIO|(builtins|__builtin__|collections)\.\w+|\w+\.(Simple)?Namespace)$/;
/** Classes whose bytes are known to be no floats: dates, paths, functions' code, vocabularies and pictures. */
const NEVER_ARRAYS =
  /^(datetime|uuid|pathlib|re|decimal|zoneinfo|pytz|dateutil|random|numpy\.random|dill|PIL)\.|^numpy\..*scalar$|cloudpickle\.|tokenizer|sentencepiece/i;
const FILE_STARTS = ["PK\x03\x04", "\x93NUMPY", "\x80\x02", "\x80\x03", "\x80\x04\x95", "\x80\x05\x95"];

/** The class that gives meaning to the bytes in `object`, when `owner` does so for those around it. */
export function ownerWithin({ type }: PyObject, owner: string | undefined): string | undefined {
  // `object` is the result of calling what another call gave.
  return CONTAINERS.test(type) || (type === "object" && owner !== undefined) ? owner : type;
}

/** Undefined for what is metadata, as a short text is. */
export function skipOfBytes(bytes: Source, owner: string | undefined): Skip | undefined {
  const head = headOf(bytes);
  if (isText(head) || NEVER_ARRAYS.test(owner ?? ""))
    return bytes.size > LONGEST_TEXT ? skip("not-floating", "bytes or text") : undefined;
  if (owner !== undefined) return unread(`data of the class ${lastPart(owner)}`, bytes.size);
  const isFile = FILE_STARTS.some((start) => startsWith(head, start));
  return isFile ? unread("file inside a pickle", bytes.size) : skip("not-floating", "bytes or text");
}

function hasFloatingPart(parts: Pickled | undefined): boolean {
  const tensors = (Array.isArray(parts) ? parts.slice(0, 4) : []).flatMap((part) => outlineOf(part) ?? []);
  return tensors.length === 0 || tensors.some(({ dtype }) => mayBeFloating(dtype));
}

/** Undefined unless this is one of the known objects that are not decoded. */
export function skipOfObject(object: PyObject, payloads: Payloads): Skip | undefined {
  const { args } = object;
  const stored = (reason: string, floating: boolean): Skip => {
    const bytes = payloads.claim(object);
    return floating ? unread(reason, bytes) : skip("not-floating", `${reason}, of integers`);
  };
  const isFloatCode = (code: Pickled | undefined): boolean => /^[fdeFD]$/.test(textOf(code) ?? "");
  const builder = lastPart(object.type);
  if (object.type === "array.array") return stored("Python array", isFloatCode(args[0]));
  if (builder === "_array_reconstructor") return stored("Python array", isFloatCode(args[1]));
  if (/^_rebuild_sparse(_csr)?_tensor$/.test(builder)) return stored("sparse", hasFloatingPart(args[1]));
  if (builder === "_rebuild_nested_tensor") return stored("nested tensor", hasFloatingPart(args));
  if (builder === "_rebuild_qtensor") return stored("quantized", true);
  if (builder === "_rebuild_meta_tensor_no_storage") return skip("not-floating", "meta tensor, without data");
  if (builder === "_rebuild_wrapper_subclass") return skip("not-floating", "tensor subclass, without data of its own");
  return gradScalerState(object);
}

/** Undefined unless this is what a GradScaler's `state_dict` gives. */
function gradScalerState(dict: PyObject): Skip | undefined {
  if (dict.pairs?.length !== 10 || lookUp(dict, "_growth_tracker") === undefined) return undefined;
  const scale = lookUp(dict, "scale");
  if (!(scale instanceof Float && scale.value > 0 && scale.value < Infinity)) return undefined;
  return { ...skip("bookkeeping", "GradScaler state"), lossScale: scale.value };
}
