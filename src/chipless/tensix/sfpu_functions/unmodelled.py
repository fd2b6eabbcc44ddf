"""Functions that kernels can name, so that libraries compile, but that are refused when they are called."""


def _names(with_inits: str = "", alone: str = "") -> tuple[str, ...]:
    return (*(name + suffix for name in with_inits.split() for suffix in ("", "_init")), *alone.split())


_ON_PACK = "gelu gelu_tanh hardsigmoid hardtanh relu_max selu sigmoid silu softplus tanh"

NOT_MODELLED = {
    "random numbers": _names("rand_tile", "dropout_tile dropout_kernel_init stochastic_round_tile"),
    "special functions": _names(
        "digamma_tile i1_tile lgamma_adjusted_tile lgamma_stirling_tile lgamma_stirling_float_tile polygamma_tile"
    ),
    "rarer activations": _names("clamped_silu_glu_tile situ_glu_tile snake_beta_tile softcap_tile xielu_tile"),
    "quantization": _names(
        "dequant_tile dequant_int8_tile quant_tile quant_int8_tile requant_tile requant_int8_tile "
        "requant_int8_in_tile requant_int8_in_int8_out_tile",
        "quant_uint8_tile_init requant_uint8_tile_init requant_int8_in_uint8_out_tile_init",
    ),
    "work across a tile's elements": _names(
        "alt_complex_rotate90_tile cumsum_tile max_reduce_with_indices reshuffle_rows_tile sfpu_add_top_row "
        "sfpu_reduce tiled_prod_tile",
        "sfpu_add_int sfpu_sum_int_col sfpu_sum_int_init sfpu_sum_int_row",
    ),
    "broadcasts within DST": _names(
        "sfpu_add_bcast_col sfpu_add_bcast_row sfpu_bcast sfpu_mul_bcast_col sfpu_mul_bcast_row sfpu_sub_bcast_col "
        "sfpu_sub_bcast_row",
        "sfpu_bcast_col_init sfpu_bcast_row_init",
    ),
    "top-k": _names(alone="topk_local_sort topk_merge topk_rebuild topk_tile_init"),
    "running statistics": _names(
        alone="ema_clear_previous_output ema_init ema_tile welford_clear welford_finalize_to_face "
        "welford_finalize_to_row welford_init welford_reinit welford_restore_state welford_save_state welford_update "
        "welford_update_rows"
    ),
    "the SFPU driven by the pack thread": (
        *_names("exp_packthread_tile"),
        *(f"{name}_tile{suffix}_pack" for name in _ON_PACK.split() for suffix in ("", "_init")),
    ),
}
"""By family, with their inits."""
