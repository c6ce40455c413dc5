//! The process in which this crate's tests run JavaScript. Roost runs its own executable instead.

fn main() -> std::process::ExitCode {
    roost_sandbox::serve()
}
