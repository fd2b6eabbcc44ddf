// split_k.hip for gfx942, in the form that rewriting gfx1250 code one instruction at a time might give.
// -DDEFECT=1, 2 or 3 puts in one of the defects of docs/amd-split-k.md. 0 is the sound kernel.
// A wave starts with its arguments' address in s[0:1], its workgroup's x, y and z in s2, s3 and s4, and its lane in v0.
.text
.globl split_k
.p2align 8
.type split_k, @function
split_k:
    s_load_dwordx4 s[8:11], s[0:1], 0    // a, b
    s_load_dwordx2 s[12:13], s[0:1], 16  // partial
    s_load_dwordx4 s[16:19], s[0:1], 24  // m, n, k, splits
#if DEFECT == 1
    s_and_b32 s5, ttmp7, 0xffff          // split, from where gfx1250 keeps it
#else
    s_mov_b32 s5, s3                     // split
#endif
    v_lshl_add_u32 v0, s2, 6, v0         // column
    s_waitcnt lgkmcnt(0)
    v_cmp_gt_i32 vcc, s17, v0
    s_and_b64 exec, exec, vcc
    s_cbranch_execz .Lexit

    // There is no integer division. Just under 2^32 / splits gives a quotient at most 1 too small, for k below 2^20.
    v_cvt_f32_u32 v19, s19
    v_rcp_iflag_f32 v19, v19
    s_add_i32 s6, s18, s19               // This also is the wait state after a transcendental.
    s_add_i32 s6, s6, -1
    v_mul_f32 v19, 0x4f7ffffe, v19
    v_cvt_u32_f32 v19, v19
#if DEFECT != 2
    s_nop 0
#endif
    v_readfirstlane_b32 s7, v19
    s_mul_hi_u32 s7, s6, s7
    s_mul_i32 s14, s7, s19
    s_sub_i32 s14, s6, s14
    s_cmp_ge_u32 s14, s19
    s_addc_u32 s7, s7, 0                 // chunk

    s_mul_i32 s6, s5, s7                 // i = start
    s_add_i32 s7, s6, s7
    s_min_i32 s7, s7, s18                // end
    v_mov_b32 v2, 0                      // sum
    s_cmp_ge_i32 s6, s7
    s_cbranch_scc1 .Lstore

    s_mul_i32 s14, s4, s18
    s_add_i32 s14, s14, s6
    s_lshl_b32 s14, s14, 2               // The offset of a[row][i], in bytes.
    s_mul_i32 s15, s6, s17
    v_add_u32 v3, s15, v0                // The index of b[i][column].
.Lloop:
    v_lshlrev_b32 v16, 2, v3             // In place of gfx1250's scale_offset.
    global_load_dword v4, v16, s[10:11]
    s_load_dword s15, s[8:9], s14
    v_add_u32 v3, s17, v3
    s_add_i32 s6, s6, 1
    s_waitcnt vmcnt(0) lgkmcnt(0)
    v_fmac_f32 v2, s15, v4
    s_add_i32 s14, s14, 4
    s_cmp_ge_i32 s6, s7
    s_cbranch_scc0 .Lloop

.Lstore:
    s_mul_i32 s5, s5, s16
    s_add_i32 s5, s5, s4
    s_mul_i32 s5, s5, s17
    v_add_lshl_u32 v16, s5, v0, 2
    global_store_dword v16, v2, s[12:13]
.Lexit:
    s_endpgm
.Lend:
.size split_k, .Lend - split_k

.rodata
.p2align 6
.amdhsa_kernel split_k
    .amdhsa_user_sgpr_kernarg_segment_ptr 1
    .amdhsa_system_sgpr_workgroup_id_y 1
    .amdhsa_system_sgpr_workgroup_id_z 1
    .amdhsa_float_denorm_mode_32 3
    .amdhsa_next_free_sgpr 20
    .amdhsa_next_free_vgpr 20
#if DEFECT == 3
    .amdhsa_accum_offset 16
#else
    .amdhsa_accum_offset 20
#endif
.end_amdhsa_kernel

.amdgpu_metadata
---
amdhsa.version: [1, 2]
amdhsa.kernels:
  - .name: split_k
    .symbol: split_k.kd
    .kernarg_segment_size: 40
    .kernarg_segment_align: 8
    .group_segment_fixed_size: 0
    .private_segment_fixed_size: 0
    .wavefront_size: 64
    .sgpr_count: 26
    .vgpr_count: 20
    .max_flat_workgroup_size: 64
    .args:
      - {.name: a, .offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global}
      - {.name: b, .offset: 8, .size: 8, .value_kind: global_buffer, .address_space: global}
      - {.name: partial, .offset: 16, .size: 8, .value_kind: global_buffer, .address_space: global}
      - {.name: m, .offset: 24, .size: 4, .value_kind: by_value}
      - {.name: n, .offset: 28, .size: 4, .value_kind: by_value}
      - {.name: k, .offset: 32, .size: 4, .value_kind: by_value}
      - {.name: splits, .offset: 36, .size: 4, .value_kind: by_value}
...
.end_amdgpu_metadata
