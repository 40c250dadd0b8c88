/** The files that transformers and sentence-transformers keep beside a model's weights. */

const TOKENIZER_FILES = [
  /^(tokenizer|tokenizer_config|special_tokens_map|added_tokens|tekken)\.json$/,
  /^(vocab(-src|-tgt)?\.json|(target|entity)_vocab\.json|vocab\.txt|merges\.txt|bpe\.codes|dict\.txt)$/,
  /^(tokenizer|spiece|spm|spm_char|sentencepiece(\.bpe)?|tiktoken)\.model(\.v\d\w*)?$|\.(spm|tiktoken)$/,
  /^(normalizer|emoji|byte_maps|word_shape|word_pronunciation|alphabet)\.json$|^prophetnet\.tokenizer$/,
  /^chat_template\.(jinja|json)$/,
];
/** These may name classes of remote code. */
export const SETTINGS = /^((tokenizer|(video_)?preprocessor|processor|audio_tokenizer|generation)_)?config\.json$/;
const SENTENCE_SETTINGS = /^(modules|config_sentence_transformers|sentence_[\w-]+_config)\.json$/;
const PAPERS =
  /^(README|COPYING|NOTICE|USE_POLICY|(MODEL_)?LICEN[CS]E([-_.](MODEL|CODE|WEIGHTS|MIT|APACHE))?)(\.(md|txt|rst|pdf))?$/i;
export const OWN_FILES = [...TOKENIZER_FILES, SETTINGS, SENTENCE_SETTINGS, PAPERS];

/** What a module of sentence-transformers saves. */
export const MODULE_FILES = [...OWN_FILES, /_config\.json$/, /^model(-\d+-of-\d+)?\.safetensors(\.index\.json)?$/];
export const PICKLED_WEIGHTS = /^pytorch_model(-\d+-of-\d+)?\.bin(\.index\.json)?$/;

/** The sub-folders that transformers reads, and what it reads in each. */
export const OWN_FOLDERS: [RegExp, RegExp[]][] = [
  [/^additional_chat_templates$/, [/\.jinja$/]],
  // A processor's second tokenizer, such as InstructBLIP's.
  [/^\w+_tokenizer$/, TOKENIZER_FILES],
  // Wav2Vec2's decoder.
  [/^language_model$/, [/^(attrs\.json|unigrams\.txt)$|\.(arpa|bin|binary)$/]],
  [/^custom_generate$/, [/^(generate\.py|requirements\.txt)$/]],
];

/** Where the Hub's cache keeps what a snapshot links to. */
export const HUB_BLOBS = /[\\/]models--[^\\/]+[\\/]blobs$/;
