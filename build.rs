//! Rebuilds when a file is added to a folder that is compiled into the binary.

fn main() {
    for folder in ["lua", "caps", "skills"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}
