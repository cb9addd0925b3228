#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| pulumi_stress::fuzzing::state(bytes));
