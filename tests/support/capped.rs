//! Running a command on a small machine, where a claim of much memory or time cannot be met.

use std::os::unix::process::CommandExt;
use std::process::{Command, Output};

/// Runs with 1 GiB of address space, and is killed after a minute of CPU time.
pub fn capped(command: &mut Command) -> Output {
    let limit = || {
        for (resource, most) in
            [(libc::RLIMIT_AS, 1 << 30), (libc::RLIMIT_CPU, 60), (libc::RLIMIT_CORE, 0)]
        {
            // SAFETY: it gets a pointer to a live `rlimit`.
            if unsafe {
                libc::setrlimit(resource, &libc::rlimit { rlim_cur: most, rlim_max: most })
            } != 0
            {
                return Err(std::io::Error::last_os_error());
            }
        }
        Ok(())
    };
    // SAFETY: `limit` only makes system calls, which is allowed between fork and exec.
    unsafe { command.pre_exec(limit) };
    // Each of the allocator's arenas, one for a thread, would reserve 64 MiB of that space.
    command.env("MALLOC_ARENA_MAX", "1").output().unwrap()
}
