//! SIGINT and SIGTERM.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::thread::sleep;
use std::time::Duration;

use crate::{Folder, JOB};

/// Returns once the job is set up, and so is listening for signals.
fn start(folder: &Folder, options: &str) -> Child {
    let mut command = folder.command(&format!("job.toml --rendezvous --summary s.json {options}"));
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    sleep(Duration::from_millis(300));
    child
}

fn send(child: &Child, signal: i32) {
    // SAFETY: the child has not been waited for, so the id is still its own.
    assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
}

#[test]
fn the_first_signal_leaves_whole_outputs() {
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let folder =
            Folder::with(&format!("{JOB}modules.nap = {{ type = 'Sleep', micros = 1000 }}"));
        let mut child = start(&folder, "-n 100000000 --set paths.slow=[nap]");
        send(&child, signal);
        assert_eq!(child.wait().unwrap().code(), Some(130));
        let events = folder.json("s.json")["events"].clone();
        assert_eq!(events["read"], events["completed"]);
        assert_eq!(
            folder.read("rolls.csv").lines().count() as u64,
            1 + events["read"].as_u64().unwrap() / 2
        );
    }
}

#[test]
fn the_second_signal_does_not_wait() {
    let folder = Folder::with(
        "source.type = 'Empty'\nmodules.stuck = { type = 'Fail', event = 1, how = 'hang' }",
    );
    let mut child = start(&folder, "");
    sleep(Duration::from_secs(1));
    while child.try_wait().unwrap().is_none() {
        send(&child, libc::SIGINT);
        sleep(Duration::from_millis(200));
    }
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert!(!folder.path("s.json").exists());
}
