use std::process::Command;

/// A built example, with none of this process's environment but `PATH`, so that no key can reach it.
pub fn example(name: &str) -> Command {
    let test = std::env::current_exe().unwrap();
    let program = test.ancestors().nth(2).unwrap().join("examples").join(name);
    assert!(
        program.exists(),
        "run `cargo build --examples` first, or `cargo test` with no target filter"
    );
    let mut command = Command::new(program);
    command
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command
}
