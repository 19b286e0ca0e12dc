fn main() {
    // `include_dir!` does not tell cargo which files it has read.
    println!("cargo::rerun-if-changed=config/presets");
}
