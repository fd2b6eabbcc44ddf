"""Intrinsics that compile, so that libraries which mention them load, and are `unsupported` if they run."""

from chipless.ascend.instructions.registry import INTRINSICS

_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")

_NAMES = {
    "compare and select": [
        *(f"{family}_{test}" for family in ("vcmp", "vcmpv", "vcmpvs") for test in _COMPARISONS),
        *("vsel", "set_cmpmask", "get_cmpmask"),
    ],
    "gather and sort": [
        *("vgather", "vgatherb", "vscatter", "vreduce", "vreducev2", "get_rsvd_cnt"),
        *("vbitsort", "vmrgsort4", "get_vms4_sr"),
    ],
    "transposes": [
        *("vtranspose", "scatter_vnchwconv_b8", "scatter_vnchwconv_b16", "scatter_vnchwconv_b32"),
        *("set_va_reg_sb", "vld_va_reg"),
    ],
    "fused conversions": [
        *(f"v{sign}reluconv_{types}" for sign in ("add", "sub") for types in ("f162s8", "f322f16", "s162s8")),
        *("vaddreluconv_vdeqs162b8", "vsubreluconv_vdeqs162b8", "vadddeqrelu", "vmulconv_f162s8", "vmulconv_f162u8"),
        *(f"vconv_{scale}s162b8{half}" for scale in ("deq", "vdeq") for half in ("", "h", "l")),
    ],
    "cube": [
        *("mad_sp", "load_cbuf_to_cb_sp", "load_cbuf_to_cb_transpose_s4", "load_gm_to_ca_s4", "load_gm_to_cb_s4"),
        *("img2colv2_cbuf_to_ca_s4", "img2colv2_cbuf_to_ub", "set_l3d_rpt", "set_l1_3d_size", "load_image_to_cbuf"),
        *("copy_cbuf_to_bt", "copy_cbuf_to_fbuf", "copy_matrix_cbuf_to_cc", "copy_matrix_cc_to_cbuf_b4"),
        *("set_fpc", "get_fpc", "set_quant_pre", "set_lrelu_alpha", "hset_flag", "hwait_flag"),
        *(
            "set_l0a_2d",
            "set_l0b_2d",
            "set_l1_2d",
            "set_l0_set_value_h",
            "set_l0_set_value_bf16",
            "set_l0_set_value_ui",
        ),
        *(f"set_aipp_spr_{number}" for number in range(25)),
    ],
    "atomics": [
        *(f"set_atomic_{mode}" for mode in ("add", "max", "min", "f32", "f16", "bf16", "s32", "s16", "s8")),
        *("set_st_atomic_cfg", "get_st_atomic_cfg", "st_atomic"),
    ],
    "scalar unit": [
        *("ld_dev", "st_dev", "sflbits", "cce_printf", "inline_assembly"),
        *(f"conv_f322s32{mode}" for mode in "racf"),
        "conv_f322f16o",
    ],
    "status registers": [
        *("get_acc_val", "get_max_min_cnt", "get_coreid", "get_arch_ver", "get_status"),
        *("get_imm", "get_ffts_base_addr", "get_para_base", "get_overflow_status", "get_condition_flag"),
        "set_condition_flag",
    ],
}

for _family in _NAMES.values():
    INTRINSICS.forms.update({name: [] for name in _family})
