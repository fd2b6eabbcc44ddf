"""Intrinsics that compile, so that libraries which mention them load, and are `unsupported` if they run."""

from chipless.ascend.instructions.registry import INTRINSICS

_VECTOR = [
    *("vscatter", "vreduce", "vld_va_reg", "vaddreluconv_vdeqs162b8", "vsubreluconv_vdeqs162b8", "vadddeqrelu"),
    *(f"vconv_{scale}s162b8{half}" for scale in ("deq", "vdeq") for half in ("", "h", "l")),
]
_CUBE = [
    *("mad_sp", "load_cbuf_to_cb_sp", "load_cbuf_to_cb_transpose_s4", "load_gm_to_ca_s4", "load_gm_to_cb_s4"),
    *("img2colv2_cbuf_to_ca_s4", "img2colv2_cbuf_to_ub", "set_l1_3d_size", "load_image_to_cbuf"),
    *("copy_matrix_cbuf_to_cc", "copy_matrix_cc_to_cbuf_b4", "get_fpc", "set_lrelu_alpha", "hset_flag", "hwait_flag"),
    *(f"set_{memory}_2d" for memory in ("l0a", "l0b", "l1")),
    *(f"set_l0_set_value_{element}" for element in ("h", "bf16", "ui")),
    *(f"set_aipp_spr_{number}" for number in range(25)),
]
_SCALAR = [
    *("set_st_atomic_cfg", "get_st_atomic_cfg", "st_atomic", "sflbits", "cce_printf", "inline_assembly"),
    *("conv_f322f16o", *(f"conv_f322s32{mode}" for mode in "racf")),
    *("get_acc_val", "get_max_min_cnt", "get_coreid", "get_arch_ver", "get_status", "get_ffts_base_addr"),
    *("get_para_base", "get_overflow_status", "get_condition_flag", "set_condition_flag"),
]

INTRINSICS.forms.update({name: [] for name in (*_VECTOR, *_CUBE, *_SCALAR)})
