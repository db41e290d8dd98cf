fn main() -> std::process::ExitCode {
    // SAFETY: no other thread exists yet.
    unsafe { langevin::widen_hardware_queues() };
    langevin::internal::cli::main(std::env::args_os(), None).into()
}
