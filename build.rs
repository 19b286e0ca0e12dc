use std::env::var;

fn main() {
    // `include_dir!` does not tell cargo which files it has read.
    println!("cargo::rerun-if-changed=config/presets");

    // The script keeps idle memory low. GNU ld and lld can read it, and some other linkers cannot.
    let flags = var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let has_default_linker = var("RUSTC_LINKER").is_err() && !flags.contains("link");
    let is_linux = var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux");
    if has_default_linker && is_linux && var("PROFILE").is_ok_and(|name| name == "release") {
        let folder = var("CARGO_MANIFEST_DIR").unwrap_or_default();
        println!("cargo::rerun-if-changed=usual-code.ld");
        println!("cargo::rustc-link-arg-bins=-T{folder}/usual-code.ld");
    }
}
