fn main() -> std::process::ExitCode {
    pulumi_stress::cli::main()
}
