//! Recordings that are cut off, damaged or of another kind.

use crate::traces::{containers, encode, folder, gzip, long_trace, read, read_bytes, trace, zip};
use coretally_model::cache::{RunSpec, Simulation, TwoLevel};
use coretally_trace::Position;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use zip::CompressionMethod;

#[test]
fn a_cut_trace_is_read_up_to_the_cut_with_a_warning() {
    let whole = trace(1, &[(0, 8, 0), (0, 8, 64), (0, 8, 128)]);
    for length in [6 * 12, 6 * 12 + 5] {
        let (events, warnings) = read_bytes(&whole[..length]).unwrap();
        assert_eq!(events.len(), 3);
        let warning = warnings[0].to_string();
        assert!(
            warning.contains("one.trace, entry 7: the trace is cut off"),
            "{warning}"
        );
    }
}

#[test]
fn no_cut_of_any_container_goes_unnoticed() {
    let (whole, _) = read_bytes(&long_trace()).unwrap();
    for (name, bytes) in containers(&long_trace()) {
        for length in [
            0,
            3,
            20,
            bytes.len() / 3,
            bytes.len() * 9 / 10,
            bytes.len() - 9,
        ] {
            let fault = match read_bytes(&bytes[..length]) {
                Err(error) => error,
                Ok((events, mut warnings)) => {
                    assert!(whole.starts_with(&events), "{name} at {length}");
                    warnings.pop().expect(name)
                }
            };
            assert!(fault.path.ends_with("one.trace"));
            assert!(
                fault.message.contains("cut off"),
                "{name} at {length}: {fault}"
            );
        }
    }
}

#[test]
fn a_changed_byte_is_refused_where_the_container_has_a_checksum() {
    for (name, mut bytes) in containers(&long_trace()) {
        let third = bytes.len() / 3;
        bytes[third] ^= 0x10;
        assert!(
            ["plain", "lz4"].contains(&name) || read_bytes(&bytes).is_err(),
            "{name}"
        );
    }
}

#[test]
fn an_entry_that_makes_no_sense_is_refused_with_its_place() {
    for (entry, reason) in [
        ((99, 0, 0), "99 is not a type"),
        ((10, 300, 0), "300 bytes"),
        ((47, 9, 0), "9 bytes"),
        ((17, 1, 1), "bundle has no start"),
        ((21, 0, 0), "flush ends before"),
    ] {
        let error = read_bytes(&trace(1, &[(0, 8, 0), entry])).unwrap_err();
        assert_eq!(error.position, Some(Position::Entry(6)));
        assert!(error.message.contains(reason), "{error}");
    }
}

#[test]
fn files_of_other_kinds_are_refused_with_the_reason() {
    let stored = |name| zip(&[(name, &trace(1, &[]))], CompressionMethod::STORE);
    for (bytes, reason) in [
        (Vec::new(), "empty"),
        (b"PERFILE2 and so on".to_vec(), "not a drmemtrace trace"),
        (gzip(b"some text in gzip"), "not a drmemtrace trace"),
        (b"\x28\xb5\x2f\xfd".to_vec(), "zstd"),
        (encode(&[(25, 0, 8)]), "version 8"),
        (encode(&[(25, 0, 0x0004_0016_0000_0003)]), "32-bit"),
        (encode(&[(25, 0, 1), (0, 8, 0)]), "no thread"),
        (stored("notes.txt"), "unzip it first"),
        (stored("chunk.0001"), "chunk.0000 is missing"),
    ] {
        let error = read_bytes(&bytes).unwrap_err();
        assert!(error.message.contains(reason), "{error}");
    }
}

#[test]
fn a_zip_file_cannot_give_one_member_twice() {
    let whole = trace(1, &[]);
    let members = [("chunk.0000", &whole[..]), ("chunk.0001", &whole[..])];
    let mut bytes = zip(&members, CompressionMethod::DEFLATE);
    assert!(read_bytes(&bytes).is_ok());
    let last_entry = bytes.windows(4).rposition(|magic| magic == b"PK\x01\x02");
    let its_offset = last_entry.unwrap() + 42;
    bytes[its_offset..][..4].fill(0);
    assert!(read_bytes(&bytes).unwrap_err().message.contains("overlap"));
}

#[test]
fn a_folder_s_stray_file_is_a_warning_and_its_bad_trace_an_error() {
    let with = |name| read(folder(&[("a.trace", &trace(1, &[])[..]), (name, b"hello")]).path());
    assert!(with("README").unwrap().1[0].path.ends_with("README"));
    assert!(with("b.trace").unwrap_err().path.ends_with("b.trace"));
    let only = |name| {
        read(folder(&[(name, b"hello")]).path())
            .unwrap_err()
            .message
    };
    assert!(only("README").contains("holds no drmemtrace trace"));
    assert!(only("raw/drmemtrace.app.1.raw.lz4").contains("drraw2trace"));
    assert!(only("drmemtrace.app.1.raw.lz4").contains("drraw2trace"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_entries_are_simulated_or_refused_with_a_place(
        body in prop::collection::vec(
            (0..50_u16, 0..10_u16, prop_oneof![0..300_u64, u64::MAX - 300.., any::<u64>()]),
            0..30,
        ),
    ) {
        match read_bytes(&trace(1, &body)) {
            Err(error) => prop_assert!(matches!(error.position, Some(Position::Entry(5..)))),
            Ok((events, _)) => {
                let caches = TwoLevel { coherence: true, ..TwoLevel::default() };
                let run = RunSpec { cpu_scheduling: true, ..RunSpec::default() };
                let mut simulation = Simulation::new(caches.spec().unwrap(), run).unwrap();
                prop_assert!(simulation.run(&events, &mut ()).is_continue());
            }
        }
    }
}
