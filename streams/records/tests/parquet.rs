//! Parquet that DuckDB cannot write, damaged files, and reading in chunks. The end-to-end tests
//! cover the rest with DuckDB.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use parquet::basic::Encoding;
use parquet::data_type::{Int32Type, Int96, Int96Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use roost_records::{Appender, Place, RecordFile, Records, Replacer};

const LIMIT: usize = 1 << 22;
const ROWS: [&str; 3] = [
    r#"{"n":1,"x":0.5,"s":"é\n","b":true,"l":[1,null],"o":{"a":[1]},"mix":1,"id":18446744073709551615}"#,
    r#"{"n":null,"x":null,"s":null,"b":null,"l":null,"o":null,"mix":"1","id":null}"#,
    r#"{"n":-9007199254740993,"x":2.0,"s":"","b":false,"l":[],"o":{},"mix":[1],"id":1}"#,
];

fn write(path: &Path, records: impl IntoIterator<Item = impl AsRef<str>>) {
    let mut file = Replacer::create(path).unwrap();
    records.into_iter().for_each(|record| file.add(record.as_ref()).unwrap());
    file.commit().unwrap();
}

fn read(path: &Path) -> Vec<String> {
    Records::read(path, LIMIT).unwrap().iter().map(String::from).collect()
}

#[test]
fn what_is_written_is_read_back() {
    let dir = tempfile::tempdir().unwrap();
    for name in ["a.parquet", "a.PARQUET.gz"] {
        write(&dir.path().join(name), ROWS);
        assert_eq!(read(&dir.path().join(name)), ROWS);
    }
    let path = dir.path().join("a.parquet");
    assert!(fs::read(&path).unwrap().starts_with(b"PAR1"));
    write(&path, [r#"{"a":1}"#, "{\n\"b\" : [ \"\\\",]\" ], \"a\":0.5}"]);
    assert_eq!(read(&path), [r#"{"a":1.0,"b":null}"#, r#"{"a":0.5,"b":["\",]"]}"#]);
    write(&path, [""; 0]);
    assert_eq!(read(&path), [""; 0]);

    let refusal = Replacer::create(&path).unwrap().add("[1]").unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::InvalidData);
    assert!(Appender::open(&path).is_err_and(|it| it.to_string().contains("Parquet")));
}

#[test]
fn sparks_timestamps_and_old_lists_are_read() {
    let schema = "message spark_schema {
        required int96 ts;
        optional group old (LIST) { repeated int32 array; }
        repeated int32 bare;
    }";
    let (mut bytes, schema) = (Vec::new(), parse_message_type(schema).unwrap());
    let mut file =
        SerializedFileWriter::new(&mut bytes, schema.into(), Default::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    // A Julian day, and the nanoseconds in it.
    let time = |day, nanos: u64| Int96::from(vec![nanos as u32, (nanos >> 32) as u32, day]);
    let times = [time(2_460_263, 80_000_123_999_999), time(2_440_587, 0)];
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<Int96Type>().write_batch(&times, None, None).unwrap();
    column.close().unwrap();
    for definitions in [[2, 2, 0], [1, 1, 0]] {
        let mut column = group.next_column().unwrap().unwrap();
        let writer = column.typed::<Int32Type>();
        writer.write_batch(&[7, 8], Some(&definitions), Some(&[0, 1, 0])).unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();
    file.close().unwrap();

    let records = Records::parse("any name", bytes, LIMIT).unwrap();
    let expected = [
        r#"{"ts":1700000000123,"old":[7,8],"bare":[7,8]}"#,
        r#"{"ts":-86400000,"old":null,"bare":[]}"#,
    ];
    assert_eq!(Vec::from_iter(records.iter()), expected);
}

#[test]
fn a_folder_is_one_table_with_its_partitions_as_fields() {
    let dir = tempfile::tempdir().unwrap();
    let error = || Records::read(dir.path(), LIMIT).unwrap_err().to_string();
    assert!(error().contains("holds no .parquet file"));
    write(&dir.path().join("day=2/zip=75001/b.parquet"), [r#"{"n":2}"#]);
    write(&dir.path().join("day=1/zip=01%20/a.parquet"), [r#"{"n":1}"#]);
    for ignored in ["_SUCCESS", ".a.parquet", "_temporary/c.parquet", "notes.txt"] {
        write(&dir.path().join(ignored), [r#"{"n":0}"#]);
    }
    assert_eq!(
        read(dir.path()),
        [r#"{"n":1,"day":1,"zip":"01 "}"#, r#"{"n":2,"day":2,"zip":"75001"}"#]
    );

    fs::write(dir.path().join("c.parquet"), "PAR1").unwrap();
    assert!(error().contains(": c.parquet: the Parquet data is damaged"), "{}", error());
    std::os::unix::fs::symlink("day=1", dir.path().join("link")).unwrap();
    assert!(error().contains("link: a symbolic link"), "{}", error());
}

#[test]
fn a_damaged_or_oversized_file_is_an_error() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("a.parquet");
    write(&path, ROWS);
    let (bytes, mut random) = (fs::read(&path).unwrap(), fastrand::Rng::with_seed(1));
    let error = |bytes: &[u8], limit| {
        Records::parse("a.parquet", bytes.into(), limit).unwrap_err().to_string()
    };
    assert!(error(&bytes[..bytes.len() - 9], LIMIT).contains("cut short"));
    assert!(error(b"{}\n", LIMIT).contains("this is not Parquet"));
    for _ in 0..2000 {
        let mut bytes = bytes.clone();
        *random.choice(&mut bytes).unwrap() = random.u8(..);
        for json in Records::parse("a.parquet", bytes, LIMIT).iter().flat_map(Records::iter) {
            serde_json::from_str::<&serde_json::value::RawValue>(json).unwrap();
        }
    }
    write(&path, std::iter::repeat_n(format!(r#"{{"s":"{}"}}"#, "x".repeat(100)), 1000));
    assert!(error(&fs::read(&path).unwrap(), 20_000).contains("limit of 20000 bytes"));
}

#[test]
fn a_delta_page_that_counts_no_values_is_read_only_if_all_are_null() {
    let file_of = |values: &[i32], definitions: &[i16]| {
        let schema = parse_message_type("message m { optional int32 n; }").unwrap();
        let settings = WriterProperties::builder().set_dictionary_enabled(false);
        let settings = settings.set_encoding(Encoding::DELTA_BINARY_PACKED).build();
        let mut file =
            SerializedFileWriter::new(Vec::new(), schema.into(), settings.into()).unwrap();
        let mut group = file.next_row_group().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<Int32Type>().write_batch(values, Some(definitions), None).unwrap();
        column.close().unwrap();
        group.close().unwrap();
        file.into_inner().unwrap()
    };
    let parse = |bytes| Records::parse("a.parquet", bytes, LIMIT);
    assert!(parse(file_of(&[], &[0, 0])).unwrap().iter().eq([r#"{"n":null}"#; 2]));
    let mut bytes = file_of(&[7, 9], &[1, 1]);
    assert!(parse(bytes.clone()).unwrap().iter().eq([r#"{"n":7}"#, r#"{"n":9}"#]));
    // The header has blocks of 128 in 4 miniblocks, 2 values, and the first of them.
    let header = bytes.windows(5).position(|it| it == [0x80, 1, 4, 2, 14]).unwrap();
    bytes[header + 3] = 0;
    assert!(parse(bytes).unwrap_err().to_string().contains("damaged"));
}

#[test]
fn chunks_give_the_records_and_places_of_the_whole_file_on_every_pass() {
    let dir = tempfile::tempdir().unwrap();
    let records = Vec::from_iter((0..5000).map(|n| format!(r#"{{"n":{n},"s":"{:x<60}"}}"#, "é")));
    let cases = [
        ("a.jsonl", true, Place::Line(5000)),
        ("a.jsonl.gz", true, Place::Line(5000)),
        ("a.parquet", true, Place::Row(5000)),
        ("a.json", false, Place::Line(5001)),
        ("a.csv", false, Place::Line(5001)),
    ];
    for (name, is_chunked, last_place) in cases {
        write(&dir.path().join(name), &records);
        let mut file = RecordFile::open(&dir.path().join(name), LIMIT).unwrap();
        for _ in 0..2 {
            let chunks = Vec::from_iter(file.chunks().unwrap().map(Result::unwrap));
            assert!(chunks.iter().flat_map(Records::iter).eq(&records), "{name}");
            let last = chunks.last().unwrap();
            assert_eq!((chunks.len() > 1, last.place(last.len() - 1)), (is_chunked, last_place));
        }
    }
}
