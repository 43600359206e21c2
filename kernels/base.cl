{# Every kernel starts with this. These files are Jinja templates, in which % starts a statement. #}
// Paths through a kernel must round alike, so only an explicit fma is fused.
#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
// Intel's CPU compiler is slow to vectorise across work-items. This marks kernels that gain nothing
// from it, or that have vectors of their own.
#ifdef cl_intel_vec_len_hint
#define CLS_SCALAR __attribute__((intel_vec_len_hint(1)))
#else
#define CLS_SCALAR
#endif
