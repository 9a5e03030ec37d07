// What HIP's headers would declare, so that clang needs no ROCm.
struct dim3 {
    unsigned x, y, z;
};
extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);

__attribute__((global)) void twice(float* values) {
    values[0] *= 2;
}
