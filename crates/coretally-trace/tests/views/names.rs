//! Names from listings, from ELF files and from module lists.

use coretally_model::views::Address;
use coretally_trace::{Mapping, Names, Position, Result, read_module_list};
use std::fs;
use std::path::Path;
use tempfile::TempDir;

static TABLE: [u64; 4] = [1, 2, 3, 4];

const MARKER_LINE: u32 = line!() + 2;
#[inline(never)]
fn marker() -> usize {
    std::hint::black_box(7)
}

fn with_listing(text: impl AsRef<[u8]>, mappings: Vec<Mapping>) -> Result<Names> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    let mut names = Names::new(mappings);
    names.add_symbols(file.path()).map(|()| names)
}

fn label(names: &mut Names, address: u64) -> String {
    names.name(Some(1), Address(address)).to_string()
}

fn mapping(start: u64, end: u64, file_offset: u64, path: &Path) -> Mapping {
    Mapping {
        process: Some(1),
        range: start..end,
        file_offset,
        path: path.into(),
        build_id: None,
    }
}

/// The code of this very program.
fn own_mapping() -> Mapping {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let row = maps.lines().find(|row| row.contains(" r-xp ")).unwrap();
    let fields: Vec<_> = row.splitn(5, [' ', '-']).collect();
    let hex = |text| u64::from_str_radix(text, 16).unwrap();
    let offset = hex(row.split(' ').nth(2).unwrap());
    mapping(
        hex(fields[0]),
        hex(fields[1]),
        offset,
        &std::env::current_exe().unwrap(),
    )
}

#[test]
fn listings_are_read_as_they_are_saved() {
    let sized = "0000000000401000 0000000000000010 T _Z7processPv\n\
                 \x20                U malloc\n\
                 0000000000401020 0000000000000010 t _ZN4demo4work17h0123456789abcdefE\n\
                 0000000000401030 0000000000000010 W add(int, int)\n\
                 0000000000404000 B __bss_start\n\
                 0000000000404000 0000000000000008 b count\n\
                 0000000000404008 B _end\n";
    let windows = format!("\u{feff}{}\r\n", sized.replace('\n', " \r\n"));
    let no_sizes = sized
        .replace(" 0000000000000010", "")
        .replace(" 0000000000000008", "");
    for text in [sized, &windows, &sized.replace('\n', "\r"), &no_sizes] {
        let mut names = with_listing(text, vec![]).unwrap();
        let labels =
            [0x401000, 0x401024, 0x401030, 0x404004, 0x404010, 0x10].map(|a| label(&mut names, a));
        assert_eq!(
            labels,
            [
                "process(void*)",
                "demo::work+0x4",
                "add(int, int)",
                "count+0x4",
                "0x404010",
                "0x10"
            ]
        );
        assert_eq!(names.functions().len(), 3);
    }
    let utf16 = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
    assert_eq!(
        label(&mut with_listing(&utf16[..], vec![]).unwrap(), 0x404000),
        "count"
    );
    assert_eq!(
        label(&mut with_listing(sized, vec![]).unwrap(), 0x401010),
        "0x401010"
    );
}

#[test]
fn what_is_not_a_listing_is_refused() {
    let refusal = |bytes: &[u8]| with_listing(bytes, vec![]).err().unwrap();
    assert_eq!(
        refusal(b"1000 T main\nhello there\n").position,
        Some(Position::Line(2))
    );
    assert!(refusal(b"").message.contains("nm -nS"));
    assert!(refusal(b"1\0").message.contains("UTF-16"));
    assert!(refusal(b"\x7fELF\x02\x01").message.contains("ELF"));
}

#[test]
fn a_relative_listing_moves_to_where_the_program_was_loaded() {
    let text = "2340 0010 T main\n5000 0008 D count\n";
    let loaded = mapping(0x5500_2000, 0x5500_3000, 0x1000, Path::new("/gone/demo"));
    let mut names = with_listing(text, vec![loaded]).unwrap();
    assert_eq!(
        [0x5500_2344, 0x5500_5000].map(|a| label(&mut names, a)),
        ["main+0x4", "count"]
    );
}

#[test]
fn an_elf_file_names_code_data_and_source_lines() {
    let (code, data) = (
        marker as fn() -> usize as usize as u64,
        (&raw const TABLE[1]) as u64,
    );
    let mut names = Names::new(vec![own_mapping()]);
    let name = names.name(Some(1), Address(code));
    assert_eq!(name.to_string(), "views::names::marker");
    assert!(name.file.unwrap().ends_with("tests/views/names.rs"));
    assert!((MARKER_LINE..MARKER_LINE + 3).contains(&name.line.unwrap()));
    assert_eq!(label(&mut names, data), "views::names::TABLE+0x8");
    assert!(
        names
            .functions()
            .iter()
            .any(|function| function.start == code)
    );
    assert_eq!(names.name(Some(2), Address(code)).symbol, None);

    // The recording came from another machine, and the user has a copy of the program.
    let moved = Mapping {
        path: "/gone/demo".into(),
        ..own_mapping()
    };
    let mut names = Names::new(vec![moved.clone()]);
    assert_eq!(label(&mut names, code), format!("{code:#x}"));
    assert!(names.warnings()[0].message.contains("--symbols"));
    let mut names = Names::new(vec![moved]);
    names.add_symbols(&own_mapping().path).unwrap();
    assert_eq!(label(&mut names, code), "views::names::marker");

    let mut names = Names::new(vec![Mapping {
        build_id: Some(vec![0; 20]),
        ..own_mapping()
    }]);
    assert_eq!(label(&mut names, code), format!("{code:#x}"));
    assert!(names.warnings()[0].message.contains("not the build"));
}

#[test]
fn a_module_list_gives_load_addresses() {
    let folder = TempDir::new().unwrap();
    let (trace, list) = (
        folder.path().join("trace"),
        folder.path().join("raw/modules.log"),
    );
    fs::create_dir(&trace).unwrap();
    assert_eq!(read_module_list(&trace), Ok(vec![]));
    fs::create_dir(list.parent().unwrap()).unwrap();
    let text = b"Module Table: version 5, count 3\n\
        Columns: id, containing_id, start, end, entry, offset, preferred_base, (custom fields), path\n\
        0, 0, 0x7000, 0x8000, 0x7100, 0000, 0x0, v#1,0, /opt/a, b/demo\n\
        1, 0, 0x8000, 0x9000, 0x7100, 1000, 0x0, v#1,0, /opt/a, b/demo\n\
        2, 2, 0xa000, 0xb000, 0xa100, 0000, 0x0, v#1,4,\xff\n,\0 [vdso]\n";
    fs::write(&list, text).unwrap();
    let modules = read_module_list(&trace).unwrap();
    let rows: Vec<_> = modules
        .iter()
        .map(|m| (m.range.clone(), m.path.to_str().unwrap()))
        .collect();
    assert_eq!(
        rows,
        [
            (0x7000..0x9000, "/opt/a, b/demo"),
            (0xa000..0xb000, "[vdso]")
        ]
    );
    assert_eq!(
        label(
            &mut with_listing("1100 0010 T main", modules).unwrap(),
            0x8100
        ),
        "main"
    );
    let last_row = text.windows(5).position(|part| part == b"2, 2,").unwrap();
    for length in [text.len() - 11, last_row] {
        fs::write(&list, &text[..length]).unwrap();
        let fault = read_module_list(&trace).unwrap_err();
        assert_eq!(fault.position, Some(Position::Line(5)));
    }
}
