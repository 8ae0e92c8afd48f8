//! Running a loop with the processor's wider vectors, which a build for all of x86-64 cannot assume.

/// `work` and all that it calls must be inlined, or they are compiled as usual. Its results are the same
/// either way, since no multiplication and addition are ever fused.
#[inline(always)]
pub fn with_wide_vectors(work: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2(work: impl FnOnce()) {
            work();
        }
        // SAFETY: this processor has the feature.
        return unsafe { with_avx2(work) };
    }
    work();
}
