//! Noticing a file whose name promises another format than it will have.

use std::path::Path;

/// The format of what the bundled outputs and the framework write. That of other types is not known.
const WRITERS: [(&str, &str); 7] = [
    ("Csv", "CSV"),
    ("Parquet", "Parquet"),
    ("Root", "ROOT"),
    ("Histogram", "JSON"),
    ("trace", "JSON"),
    ("summary", "JSON"),
    ("plot", "HTML"),
];

const EXTENSIONS: [(&str, &[&str]); 19] = [
    ("CSV", &["csv"]),
    ("Parquet", &["parquet", "parq", "pq"]),
    ("JSON", &["json"]),
    ("ROOT", &["root"]),
    ("HepMC", &["hepmc", "hepmc2", "hepmc3"]),
    ("HDF5", &["h5", "hdf5"]),
    ("Arrow", &["arrow", "feather"]),
    ("NumPy", &["npy", "npz"]),
    ("YODA", &["yoda"]),
    ("tab-separated text", &["tsv"]),
    ("Excel", &["xls", "xlsx"]),
    ("PDF", &["pdf"]),
    ("PNG", &["png"]),
    ("SVG", &["svg"]),
    ("gzip", &["gz"]),
    ("zstd", &["zst"]),
    ("xz", &["xz"]),
    ("bzip2", &["bz2"]),
    ("zip", &["zip"]),
];

/// `kind` is the type of the module that writes the file, `trace`, `summary` or `plot`.
pub fn warn_if_misnamed(path: &Path, writer: &str, kind: &str) {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let promised = EXTENSIONS.iter().find(|(_, extensions)| extensions.contains(&&*extension));
    let written = WRITERS.iter().find(|(name, _)| *name == kind);
    if let (Some((promised, _)), Some((_, written))) = (promised, written)
        && promised != written
    {
        let name = path.display();
        tracing::warn!(
            "{writer} writes {written} to {name}, whose extension is that of {promised}"
        );
    }
}
