//! Inputs that are decoded ahead give the same events and the same errors on any number of threads.

use crate::scratch::{COPY_HITS, Scratch};

/// 3 MB of text, as zstd and pzstd frames, BGZF and plain gzip members, and mixtures of them.
/// Most of it is in a column that is not parsed, so that a test build is quick.
const PACK: &str = r#"
import gzip, random, struct, zlib, pyarrow
random.seed(1)
rows = (f"{n // 7},{n},{n % 13},1,{random.randbytes(250).hex()}\n" for n in range(6000))
text = ("event,x,y,weight,note\n" + "".join(rows)).encode()
def parts(data, size): return [data[at:at + size] for at in range(0, len(data), size)]
def frame(data): return pyarrow.compress(data, "zstd", asbytes=True)
def unsized(data):
    sink = pyarrow.BufferOutputStream()
    with pyarrow.CompressedOutputStream(sink, "zstd") as stream: stream.write(data)
    packed = sink.getvalue().to_pybytes()
    return struct.pack("<III", 0x184D2A50, 4, len(packed)) + packed
def member(data):
    body = gzip.compress(data, 1)[10:]
    return b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0" + struct.pack("<H", len(body) + 17) + body
def bgzf(data): return b"".join(map(member, parts(data, 65280) + [b""]))
files = {
    "in": text,
    "one.zst": frame(text),
    "one.gz": gzip.compress(text, 1),
    "many.zst": b"".join(map(frame, parts(text, 300_001))),
    "unsized.zst": b"".join(map(unsized, parts(text, 700_001))),
    "many.gz": bgzf(text),
    "mixed.gz": bgzf(text[:2_200_000]) + gzip.compress(text[2_200_000:], 1),
}
for name, data in files.items(): open(name, "wb").write(data)
"#;

/// `small` has many row groups. `large` has one that is too large to be decoded as a whole.
const WRITE_PARQUET: &str = r#"
import pyarrow, pyarrow.parquet as pq
def write(name, events, length, **options):
    values = pyarrow.array(range(events * length), pyarrow.int32())
    lists = pyarrow.ListArray.from_arrays(range(0, events * length + 1, length), values)
    table = pyarrow.table({"event": range(events), "hit_x": lists, "n": range(0, 3 * events, 3)})
    pq.write_table(table, name, use_dictionary=False, write_page_checksum=True, **options)
write("small", 600, 20, row_group_size=7, compression="zstd")
write("large", 600, 3600, data_page_size=100_000, compression="zstd")
"#;

fn command(file: &str, threads: usize) -> String {
    format!("run job.toml --force -t {threads} --set source.files=[{file}]")
}

fn output(job: &Scratch, files: &str, threads: usize) -> String {
    job.succeeds(&command(files, threads));
    job.text("out.csv")
}

/// The line of the error, which must be the same on one thread and on four.
#[track_caller]
fn error(job: &Scratch, bytes: &[u8]) -> String {
    job.write("bad", bytes);
    let [one, four] = [1, 4].map(|threads| {
        let output = job.command(&command("'bad'", threads)).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(1) && !message.contains("panicked"), "{message}");
        message.lines().find(|line| line.starts_with("error")).expect(&message).to_owned()
    });
    assert_eq!(one, four);
    one
}

#[test]
fn frames_members_and_streams_give_the_plain_files_rows_or_its_place_of_damage() {
    let job = Scratch::new(COPY_HITS);
    if !job.python("pyarrow", PACK) {
        return;
    }
    let expected = output(&job, "'in'", 1);
    assert_eq!(expected.lines().count(), 6001);
    for file in ["one.zst", "one.gz", "many.zst", "unsized.zst", "many.gz", "mixed.gz"] {
        for threads in [1, 4] {
            assert!(output(&job, &format!("'{file}'"), threads) == expected, "{file}");
        }
        let bytes = job.bytes(file);
        let message = error(&job, &bytes[..bytes.len() * 9 / 10]);
        let line = message.split("bad:").nth(1).and_then(|it| it.split(':').next()?.parse().ok());
        assert!(line.is_some_and(|line: u32| (5100..5450).contains(&line)), "{file}: {message}");
        assert!(message.contains("truncated"), "{file}: {message}");
        let message = error(&job, &[&bytes[..], b"this is no frame at all"].concat());
        assert!(
            message.contains("bad:6002: the file is truncated or corrupt"),
            "{file}: {message}"
        );
    }
    // The checksum of the last member that has text. An empty one of 28 bytes follows it.
    let mut bytes = job.bytes("many.gz");
    let at = bytes.len() - 28 - 8;
    bytes[at] ^= 1;
    let message = error(&job, &bytes);
    assert!(message.contains("bad:6002:") && message.contains("checksum"), "{message}");
}

#[test]
fn row_groups_and_pages_come_in_order_and_so_does_their_damage() {
    let job = Scratch::new(
        "source = { type = 'Parquet', files = ['small'] }
        modules.last = { type = 'Cut', src = 'source:hit', where = [{ column = 'x', min = 0 }] }
        paths.all = ['last']
        outputs.out = { type = 'Csv', file = 'out.csv', products = ['source:event'], select = ['all'] }",
    );
    if !job.python("pyarrow", WRITE_PARQUET) {
        return;
    }
    for (file, copies) in [("small", 3), ("large", 1)] {
        for threads in [1, 4] {
            job.succeeds(&command(&format!("'{file}',").repeat(copies), threads));
            let rows = job.numbers("out.csv").into_iter().map(|row| (row[2], row[3]));
            let expected = (0..600).map(|event| (f64::from(event), f64::from(3 * event)));
            assert!(rows.eq(expected.cycle().take(600 * copies)), "{file}");
        }
        let mut bytes = job.bytes(file);
        let middle = bytes.len() / 2;
        bytes[middle..middle + 200].fill(0x55);
        let message = error(&job, &bytes);
        assert!(message.contains("(row group ") && !message.contains("row 0 "), "{message}");
    }
}
