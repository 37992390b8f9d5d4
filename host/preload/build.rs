fn main() {
    // The address of a hook must be our own function's, whoever else defines that name.
    println!("cargo::rustc-link-arg=-Wl,-Bsymbolic");
    // Our threads and exit handler outlive any dlclose.
    println!("cargo::rustc-link-arg=-Wl,-z,nodelete");
}
