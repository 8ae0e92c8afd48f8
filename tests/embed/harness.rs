use beamfence::Backend;
use beamfence::device::Cuda;
use beamfence::prelude::*;
use beamfence::testing::Harness;

const SOURCE: &str = "__global__ void add(const int* a, const int* b, int* sum, unsigned n) {
    if (threadIdx.x < n) sum[threadIdx.x] = a[threadIdx.x] + b[threadIdx.x];
}";

#[derive(Deserialize, JsonSchema)]
struct Params {
    /// Leaves the last element unwritten.
    #[serde(default)]
    sloppy: bool,
}

type Signature = (In<i32>, In<i32>, Out<i32>, u32);

struct Add {
    terms: [Token<Buffer<i32>>; 2],
    out: PutToken<Buffer<i32>>,
    kernel: Kernel<Signature>,
    sloppy: bool,
}

fn add(a: &[i32], b: &[i32], sum: &mut [i32], n: u32) {
    (0..n as usize).for_each(|index| sum[index] = a[index] + b[index]);
}

impl Module for Add {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        // SAFETY: thread `i` touches element `i < n` of three buffers that long.
        let kernel = unsafe { setup.kernel(Cuda::new("add.cu", SOURCE), "add", add) };
        let terms = ["terms:a", "terms:b"].map(|tag| setup.consumes(&tag.into()));
        Ok(Self { terms, out: setup.produces_as("sum"), kernel, sloppy: params.sloppy })
    }
}

impl Producer for Add {
    fn produce(&mut self, event: &mut Event) -> Result {
        let (a, b) = (event.get(&self.terms[0])?, event.get(&self.terms[1])?);
        ensure!(a.len() == b.len(), "the terms differ in length");
        let mut sum = event.queue().alloc(a.len())?;
        let n = (a.len() as u32).saturating_sub(self.sloppy.into());
        event.queue().launch(&self.kernel, Grid::new(1, 32), (a, b, &mut sum, n))?;
        event.put(&self.out, sum)
    }
}

fn harness(params: &str) -> Harness {
    Harness::new(Registry::new().producer::<Add>("Add"), "Add", params)
        .unwrap()
        .input("terms:a", [vec![1, 2], vec![], vec![5]])
        .input("terms:b", [vec![10, 20], vec![], vec![50]])
}

#[test]
fn back_ends_agree_also_on_a_gpu() {
    assert_eq!(harness("").agree::<Vec<i32>>("sum").unwrap(), [vec![11, 22], vec![], vec![55]]);
}

#[test]
fn memory_that_a_kernel_leaves_unwritten_shows_as_a_difference() {
    let error = harness("sloppy = true").agree::<Vec<i32>>("sum").unwrap_err().to_string();
    assert!(error.contains("result 1 differs") && error.contains("[11, -1]"), "{error}");
}

#[test]
fn errors_of_the_module_and_of_the_test_come_back() {
    let uneven = harness("").input("extra", [1u8]).run::<Vec<i32>>(Backend::Cpu, "sum");
    assert!(uneven.unwrap_err().to_string().contains("different numbers of events"));
    let faulty =
        harness("").set("device.sim.fail", "launch").unwrap().run::<Vec<i32>>(Backend::Sim, "sum");
    assert_eq!(faulty.unwrap_err().kind(), beamfence::ErrorKind::Device);
}

#[test]
fn a_filter_gives_its_decisions() {
    let harness = Harness::new(&crate::registry(), "Prescale", "every = 2").unwrap();
    let decisions = harness.set("process.events", 4).unwrap().decisions(Backend::Cpu).unwrap();
    assert_eq!(decisions, [false, true, false, true]);
}
