//! The `selkie` command.

fn main() -> std::process::ExitCode {
    selkie::cli::main()
}
