# make -C BUILD_FOLDER -f THIS_FILE; the `plugin` section of benches/run.py does that.
BEAMFENCE ?= beamfence
NVCC ?= nvcc
ARCH ?= native
VPATH = $(dir $(lastword $(MAKEFILE_LIST)))
FLAGS = -std=c++17 -O3 -Isdk/include -Xcompiler -fPIC,-ffunction-sections,-fdata-sections
$(shell "$(BEAMFENCE)" sdk sdk)

all: libchain.so libsort.so
.SECONDARY:

lib%.so: %.o sdk/beamfence_cuda.o
	"$(NVCC)" -shared $^ -Xcompiler --for-linker=@sdk/link.options $(LDFLAGS) -o $@

%.o: %.cu
	"$(BEAMFENCE)" nvcc "$(NVCC)" $(FLAGS) -arch=$(ARCH) -c $< -o $@

%.o: %.cpp
	"$(NVCC)" $(FLAGS) -c $< -o $@
