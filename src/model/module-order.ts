/** The order in which a model defines its modules, which a safetensors file does not keep. */

/** The order in which transformers and PEFT define sibling modules. A number in a name is written as #. */
const USUAL_ORDER = `
  shared embed_tokens word_embeddings wte embeddings embed_in embed_positions position_embeddings wpe token_type_embeddings
  encoder decoder transformer model gpt_neox bert roberta text_model vision_model
  ln_# norm# layer_norm# layernorm_before self_attn attention attn self SelfAttention self_attn_layer_norm encoder_attn EncDecAttention crossattention
  encoder_attn_layer_norm intermediate
  q_proj query query_proj q_lin q k_proj key key_proj k_lin k v_proj value value_proj v_lin v
  o_proj out_proj out_lin o output dense q_norm k_norm
  mlp gate_proj up_proj wi_# w# down_proj wo fc# lora_A lora_B
  input_layernorm post_attention_layernorm pre_feedforward_layernorm post_feedforward_layernorm LayerNorm
  lm_head embed_out weight bias`
  .trim()
  .split(/\s+/);

/** BART's attention, which OPT, CLIP, Whisper and others took over, has `out_proj` and defines its query third. */
const WITH_OUT_PROJ = ["k_proj", "v_proj", "q_proj", "out_proj"];

/** `fc1` and `fc2` are of one kind. */
export function withoutNumbers(word: string): string {
  return word.replace(/\d+/g, "#");
}

export function hasUsualPlace(word: string): boolean {
  return USUAL_ORDER.includes(withoutNumbers(word));
}

export function usualRank(word: string, siblings: string[]): number {
  if (siblings.includes("out_proj") && WITH_OUT_PROJ.includes(word))
    return USUAL_ORDER.indexOf("q_proj") + WITH_OUT_PROJ.indexOf(word);
  const rank = USUAL_ORDER.indexOf(withoutNumbers(word));
  if (rank >= 0) return rank;
  // A norm most often comes after its layers.
  return word.includes("norm") ? USUAL_ORDER.indexOf("LayerNorm") : USUAL_ORDER.indexOf("input_layernorm") - 0.5;
}
