/** What plain `from_pretrained` gave back, for a tiny model. Layers' names are templates. */
export interface Architecture {
  type: string;
  /** The `model_type` of each part that a config is free to choose, by its key there. */
  parts?: Record<string, string>;
  /** Under which a model with a head holds its base model. */
  prefix: string;
  /** The casts, by name, in each of which the layers load. */
  schemes: string[];
  /** Whether they also load in several schemes at once. */
  mixes: boolean;
  /** The linear layers of its blocks. */
  layers: string[];
  /** What transformers calls a layer once it is loaded, where that differs. */
  renamed?: Record<string, string[]>;
  /** The layers whose weight transformers takes from another, unless the config unties them. */
  tied?: string[];
}
