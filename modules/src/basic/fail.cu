__global__ void fault(bool now) {
  if (now) __trap();
}
