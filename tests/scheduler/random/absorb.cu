__global__ void absorb(unsigned* value, const unsigned* input) { *value = *value * 31u + *input; }
