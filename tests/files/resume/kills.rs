//! A job that is killed before any one of its renames loses only its own work.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use super::{BRIEFLY, RESUME, RUN, hidden, job};
use crate::scratch::Scratch;

const JOB: &str = "source = { type = 'Csv', files = ['in-0.csv'] }
modules.nap = { type = 'Sleep', micros = 500 }
outputs.a = { type = 'Csv', file = 'a.csv', products = 'source' }
outputs.b = { type = 'Csv', file = 'b.csv', products = 'source' }";

/// The system calls that give or take a file's name.
const NAMING: &[libc::c_long] = &[
    libc::SYS_renameat,
    libc::SYS_renameat2,
    libc::SYS_linkat,
    libc::SYS_unlinkat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_rename,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_unlink,
];

/// Lets the first thread of `command` make so many of those calls, and kills it at the next. Returns
/// false if it has ended before.
#[expect(clippy::zombie_processes, reason = "`waitpid` reaps it")]
fn kill_after(command: &mut Command, mut calls: usize) -> bool {
    // SAFETY: `ptrace` may be called between fork and exec.
    unsafe {
        command.pre_exec(|| match libc::ptrace(libc::PTRACE_TRACEME, 0, 0usize, 0usize) {
            0 => Ok(()),
            _ => Err(std::io::Error::last_os_error()),
        })
    };
    let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let (id, mut status) = (child.id() as i32, 0);
    // SAFETY: the calls write only to `status` and `call`, which is plain data of the size given.
    unsafe {
        libc::waitpid(id, &mut status, 0);
        let options = libc::PTRACE_O_TRACESYSGOOD | libc::PTRACE_O_EXITKILL;
        libc::ptrace(libc::PTRACE_SETOPTIONS, id, 0usize, options as usize);
        loop {
            libc::ptrace(libc::PTRACE_SYSCALL, id, 0usize, 0usize);
            libc::waitpid(id, &mut status, 0);
            if !libc::WIFSTOPPED(status) {
                return libc::WIFSIGNALED(status);
            }
            let mut call: libc::ptrace_syscall_info = std::mem::zeroed();
            libc::ptrace(libc::PTRACE_GET_SYSCALL_INFO, id, size_of_val(&call), &raw mut call);
            let is_entry = call.op == libc::PTRACE_SYSCALL_INFO_ENTRY;
            if is_entry && NAMING.contains(&(call.u.entry.nr as libc::c_long)) {
                match calls {
                    0 => crate::support::send(&child, libc::SIGKILL),
                    _ => calls -= 1,
                }
            }
        }
    }
}

fn results(job: &Scratch) -> [String; 3] {
    [job.text("a.csv"), job.text("b.csv"), job.json("s.json")["events"].to_string()]
}

#[test]
fn a_kill_amid_the_renames_loses_only_that_attempt() {
    let whole = job(JOB);
    whole.succeeds(&format!("{RUN} -t 8"));
    let attempts = [
        (false, format!("{RUN} -t 8")),
        (false, format!("{RUN} {BRIEFLY}")),
        (false, format!("{RESUME} {BRIEFLY}")),
        (true, format!("{RESUME} {BRIEFLY}")),
        (true, format!("{RESUME} -t 8")),
        (true, format!("{RUN} --force -t 8")),
    ];
    for (has_begun, line) in attempts {
        for calls in 0.. {
            let job = job(JOB);
            if has_begun {
                job.succeeds(&format!("{RUN} {BRIEFLY}"));
            }
            if !kill_after(&mut job.command(&line), calls) {
                assert!(calls >= 3, "`{line}` was killed only {calls} times");
                break;
            }
            let output = job.command(&format!("{RESUME} -t 8")).output().unwrap();
            let log = String::from_utf8_lossy(&output.stderr);
            assert!(output.status.success(), "`{line}` after {calls}: {log}");
            assert_eq!(results(&job), results(&whole), "`{line}` after {calls}: {log}");
            assert_eq!(hidden(&job), [""; 0], "`{line}` after {calls}");
            let has_kept = log.contains("resuming after") || log.contains("finished already");
            assert!(has_kept || !has_begun || !line.contains("--resume"), "{log}");
        }
    }
}
