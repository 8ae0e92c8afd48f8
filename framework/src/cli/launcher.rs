//! `--shard auto`: this process's place in a job that Open MPI, MPICH or Slurm started.

use super::options::set_flag;
use crate::config::Config;
use crate::error::{Error, Result};

/// The variables with the rank, the size and the rank on this host. MPI comes first, since `mpirun`
/// inside an allocation passes on Slurm's variables, which then describe the batch script.
const LAUNCHERS: [[&str; 3]; 3] = [
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"],
    ["PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"],
    ["SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID"],
];

#[derive(Debug, PartialEq)]
pub(super) struct Rank {
    index: u64,
    count: u64,
    /// The rank among the processes on this host.
    local: Option<u64>,
}

impl Rank {
    pub fn detect() -> Result<Self> {
        Self::read(|name| std::env::var(name).ok())
    }

    fn read(variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let number = |name: &str| {
            let parsed = variable(name).map(|text| text.trim().parse::<u64>().map_err(|_| text));
            parsed.transpose().map_err(|text| {
                Error::config(format_args!(
                    "--shard auto: {name} is `{text}`, which is not a number"
                ))
            })
        };
        let mut launched = None;
        for [index, count, local] in LAUNCHERS {
            if let Some((index, count)) = number(index)?.zip(number(count)?) {
                // Under `srun --mpi=pmi2`, only Slurm tells the rank on the host.
                let local = number(local)?.or(number("SLURM_LOCALID")?);
                launched = Some(Self { index, count, local });
                break;
            }
        }
        let Some(task) = number("SLURM_ARRAY_TASK_ID")? else {
            return launched.ok_or_else(|| {
                Error::config("--shard auto needs mpirun, mpiexec, srun or a Slurm job array; without one, give --shard I/N")
            });
        };
        // Each task of an array may itself be several processes.
        let within = launched.unwrap_or(Self { index: 0, count: 1, local: None });
        let (first, last) = (number("SLURM_ARRAY_TASK_MIN")?, number("SLURM_ARRAY_TASK_MAX")?);
        let tasks =
            last.zip(first).and_then(|(last, first)| last.checked_sub(first)?.checked_add(1));
        match (first, tasks) {
            (Some(first), Some(tasks))
                if task >= first && Some(tasks) == number("SLURM_ARRAY_TASK_COUNT")? =>
            {
                let index =
                    (task - first).saturating_mul(within.count).saturating_add(within.index);
                Ok(Self { index, count: tasks.saturating_mul(within.count), ..within })
            }
            _ => Err(Error::config(
                "--shard auto needs a job array without gaps; otherwise give --shard I/N",
            )),
        }
    }

    /// Sets the shard, and gives the processes of a host one GPU each, in turn.
    pub fn apply(&self, config: &mut Config) -> Result {
        let shard = format!("{}/{}", self.index, self.count);
        set_flag(config, "--shard auto", "process.shard", Some(shard))?;
        let Some(local) = self.local else { return Ok(()) };
        let device = config.describe()?.device;
        let on_gpus = device.backend.is_none_or(|backend| backend.capabilities().runs_cuda);
        let all = || (0..if on_gpus { super::devices::gpu_count() } else { 0 }).collect();
        let choices: Vec<usize> = device.devices.unwrap_or_else(all);
        let chosen = (local as usize).checked_rem(choices.len()).map(|at| [choices[at]]);
        set_flag(config, "--shard auto", "device.devices", chosen)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &str) -> Result<(u64, u64, Option<u64>), String> {
        let value =
            |name: &str| variables.split(' ').find_map(|v| v.strip_prefix(name)?.strip_prefix('='));
        let rank =
            Rank::read(|name| value(name).map(Into::into)).map_err(|error| error.to_string())?;
        Ok((rank.index, rank.count, rank.local))
    }

    #[test]
    fn each_launcher_gives_the_rank() {
        let slurm = "SLURM_PROCID=1 SLURM_NTASKS=2 SLURM_LOCALID=0";
        let open_mpi = "OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=8 OMPI_COMM_WORLD_LOCAL_RANK=1";
        let array = "SLURM_ARRAY_TASK_ID=3 SLURM_ARRAY_TASK_MIN=1 SLURM_ARRAY_TASK_MAX=4";
        assert_eq!(read(slurm), Ok((1, 2, Some(0))));
        assert_eq!(read(&format!("{slurm} {open_mpi}")), Ok((5, 8, Some(1))));
        assert_eq!(read("PMI_RANK=2 PMI_SIZE=3 MPI_LOCALRANKID=2"), Ok((2, 3, Some(2))));
        assert_eq!(read(&format!("{array} SLURM_ARRAY_TASK_COUNT=4")), Ok((2, 4, None)));
        assert_eq!(read(&format!("{array} SLURM_ARRAY_TASK_COUNT=4 {slurm}")), Ok((5, 8, Some(0))));
        assert!(read(&format!("{array} SLURM_ARRAY_TASK_COUNT=3")).unwrap_err().contains("gaps"));
        assert!(read("PMI_RANK=x PMI_SIZE=3").unwrap_err().contains("PMI_RANK is `x`"));
        assert!(read("").unwrap_err().contains("--shard I/N"));
    }

    #[test]
    fn processes_of_a_host_take_the_devices_in_turn() {
        let mut config = Config::parse("source.type = 'Empty'\ndevice.devices = [4, 6]").unwrap();
        Rank { index: 7, count: 8, local: Some(3) }.apply(&mut config).unwrap();
        let description = config.describe().unwrap();
        assert_eq!(
            (description.process.shard, description.device.devices),
            (Some((7, 8)), Some(vec![6]))
        );
    }
}
