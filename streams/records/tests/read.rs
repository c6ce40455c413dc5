//! Files as people save them, and the records or the message that each gives.
#![allow(clippy::unwrap_used)]

use std::io::Write;
use std::os::fd::AsRawFd;

use flate2::{Compression, write::GzEncoder};
use roost_records::{Place, ReadError, Records};

const LIMIT: usize = 1 << 16;

fn parse(name: &str, content: impl AsRef<[u8]>) -> Result<Records, ReadError> {
    Records::parse(name, content.as_ref().into(), LIMIT)
}

#[track_caller]
fn reads(name: &str, content: impl AsRef<[u8]>, expected: &[&str]) {
    let records = parse(name, &content).unwrap();
    let shown = String::from_utf8_lossy(content.as_ref());
    assert_eq!(records.iter().collect::<Vec<_>>(), expected, "{shown:?}");
}

#[track_caller]
fn refuses(name: &str, content: impl AsRef<[u8]>, expected: &str) {
    let message = parse(name, content).unwrap_err().to_string();
    assert!(message.contains(expected), "{message}");
}

/// The JSON of each cell in a column, beside another so that the separator shows.
fn column(separator: char, cells: &[&str]) -> Result<String, String> {
    let rows: String = cells.iter().map(|cell| format!("\"{cell}\"{separator}x\n")).collect();
    let records =
        parse("t.csv", format!("v{separator}w\n{rows}")).map_err(|error| error.to_string())?;
    let values: Vec<_> = records.iter().map(|json| &json[5..json.len() - 9]).collect();
    Ok(values.join(" "))
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn json_in_any_layout_gives_the_same_records() {
    for text in [
        "{\"a\":1}\n{\"a\":2}\n",
        "\u{feff}{\"a\":1}\r\n\r\n  {\"a\":2} \t",
        "\n{\"a\":1}\r\u{feff}{\"a\":2}\r",
        "[{\"a\":1},{\"a\":2}]",
        "\u{feff}\r\n[\r\n  {\"a\":1},\r\n  {\"a\":2}\r\n]\r\n",
        "{\"a\":1}{\"a\":2}",
    ] {
        reads("events", text, &[r#"{"a":1}"#, r#"{"a":2}"#]);
    }
    reads("e.json", "{\n \"a\": 1\n}\n{\n}\n", &["{\n \"a\": 1\n}", "{\n}"]);
    reads("e.jsonl", "[1,2]\n[3]\n", &["[1,2]", "[3]"]);
    for (name, empty) in
        [("e.jsonl", ""), ("e.json", "[]"), ("e.csv", "\u{feff}\n"), ("e.csv", "a,b")]
    {
        reads(name, empty, &[]);
    }
}

#[test]
fn a_bad_line_is_left_to_the_caller() {
    reads("e.jsonl", "{\"a\":\n{}\noops\n", &["{\"a\":", "{}", "oops"]);
}

#[test]
fn a_record_knows_its_line() {
    for (name, text, expected) in [
        ("e.jsonl", "\n{}\r\n\r\n{}\r{}", [2, 4, 5]),
        ("e.json", "[\n{\n},\n{}, {}]", [2, 4, 4]),
        ("e.csv", "sep=,\r\nTitle\r\n\r\na,b\r\n1,\"x\r\ny\"\r\n\r\n,\r\n2,z\r\n3,z", [5, 9, 10]),
    ] {
        let records = parse(name, text).unwrap();
        assert_eq!(
            [0, 1, 2].map(|index| records.place(index)),
            expected.map(Place::Line),
            "{name}"
        );
    }
}

#[test]
fn what_is_not_json_gets_its_cause() {
    refuses(
        "e.jsonl",
        "\nExport of May\n{}\n",
        "e.jsonl, line 2: this line is not JSON: remove any title",
    );
    refuses("e.txt", "a,b\n1,2\n", "line 1: this looks like CSV");
    refuses("e.json", "[\n{},\n{},\n]", "line 4: invalid JSON at column 1: trailing comma");
    refuses("e.json", "{\n\"a\": 1\n\"b\": 2\n}", "line 3: invalid JSON");
    refuses("e.csv", b"a\nb\ncaf\xe9\n", "line 3: the text is not UTF-8");
    refuses("e.jsonl", b"{\0}\0", "line 1: the text is not UTF-8");
}

#[test]
fn gzip_is_known_by_its_bytes_and_bounded() {
    reads("e.CSV.gz", [gzip("a\n1\n"), gzip("2\n")].concat(), &[r#"{"a":1}"#, r#"{"a":2}"#]);
    reads("e.jsonl", gzip("{}"), &["{}"]);
    reads("e.jsonl.gz", "{}", &["{}"]);
    refuses("e.gz", &gzip("{}\n{}\n")[..15], "e.gz: the gzip data is damaged or cut short");
    reads("e.gz", gzip(&" ".repeat(LIMIT)), &[]);
    refuses("e.gz", gzip(&" ".repeat(LIMIT + 1)), "limit of 65536 bytes");
    refuses("e.csv", "n".repeat(1000) + &"\n1".repeat(100), "limit of 65536 bytes");
}

#[test]
fn a_pipe_is_read_to_its_end_or_the_limit() {
    let through_pipe = |max_bytes| {
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(b"{}\n{}\n").unwrap();
        drop(writer);
        Records::read(format!("/dev/fd/{}", reader.as_raw_fd()).as_ref(), max_bytes)
    };
    assert_eq!(through_pipe(6).unwrap().len(), 2);
    assert!(through_pipe(5).unwrap_err().to_string().contains("limit of 5 bytes"));
    let missing = Records::read("missing.csv".as_ref(), LIMIT).unwrap_err();
    assert!(missing.to_string().starts_with("missing.csv: No such file"));
}

#[test]
fn a_table_in_any_dialect_gives_the_same_records() {
    for text in [
        "id,name,price\n1,a b,1.5\n2,,3\n",
        "\u{feff}\"id\",\"name\",\"price\"\r\n\"1\",\"a b\",\"1.5\"\r\n\"2\",\"\",\"3\"",
        "id;name;price\r1;a b;1,5\r2;;3\r",
        "id\tname\tprice\n1\ta b\t1.5\n2\t\t3\n",
        "id|name|price\n1|a b|1.5\n2||3\n",
        "sep=;\nid;name;price\n1;a b;1.5\n2;;3\n",
        "Orders, May\nid;name;price\n1;a b;1,5\n2;;3\n",
        "Orders,,\nMay,,\n,,\nid,name,price\n\n1,a b,1.5\n,,\n2,,3\n  \n",
        ",id,name,price,,\n,1,a b,1.5,,\n,2,,3\n",
        ",id,name,price\n0,1.0,a b,1.5\n7,2.0,,3\n",
        "\"\",\"id\",\"name\",\"price\"\n\"1\",1e+00,\"a b\",1.5\n\"2\",2,,3\n",
        "id, name, price\n1, a b, 1.5\n2, , 3\n",
        "id,name,price\n1,a b,1.5\n\u{feff}id,name,price\n2,,3\n",
    ] {
        reads(
            "t.csv",
            text,
            &[r#"{"id":1,"name":"a b","price":1.5}"#, r#"{"id":2,"name":null,"price":3}"#],
        );
    }
}

#[test]
fn text_stays_as_it_is() {
    reads("t.csv", "a,b\n\" x\"\"\\\n\",5\" disk\n", &[r#"{"a":" x\"\\\n","b":"5\" disk"}"#]);
    reads("t.csv", "tags\na;b\nc\n", &[r#"{"tags":"a;b"}"#, r#"{"tags":"c"}"#]);
    reads("t.csv", "a,b\na,b\n", &[r#"{"a":"a","b":"b"}"#]);
    reads("t.csv", "zip:text,n\n75001,1\n", &[r#"{"zip":"75001","n":1}"#]);
}

#[test]
fn a_misshapen_table_gets_its_cause() {
    refuses("t.csv", "a,b,a\n1,2,3\n", "t.csv, line 1: two columns are named \"a\"");
    refuses("t.csv", "a,,c\n1,2,3\n", "line 1: column 2 has no name, but has a value on line 2");
    refuses(
        "t.csv",
        "a,b\n1,2\n3\n",
        "line 3: this row has 1 cell, but the header on line 1 has 2",
    );
    refuses("t.csv", "a,b\n1,2\n3,4,5\n", "line 3: this row has 3 cells");
    refuses("t.csv", ",b,c\nann,2,3\n", "line 1: column 1 has no name, but has a value on line 2");
    refuses("t.csv", "price\n1,5\n2,5\n", "line 2: this row has 2 cells");
    refuses("t.csv", "Orders\na,b\n1,2\n", "remove line 1 if it is a title");
    refuses("t.csv", "a,b\n1,\"x\n2,y\n", "line 2: a quote opens in this row and never closes");
}

#[test]
fn a_column_has_one_type() {
    for (cells, expected) in [
        (&["1", "-2.5", "1e3", " 4 ", "", "N/A"][..], "1 -2.5 1e3 4 null null"),
        (&["TRUE", "false", "NULL"], "true false null"),
        (&["75001", "01234"], r#""75001" "01234""#),
        (&["1", "+33 1"], r#""1" "+33 1""#),
        (&["1", "true"], r#""1" "true""#),
        (&["NA", "none"], r#""NA" "none""#),
        (
            &["18446744073709551615", "-9223372036854775808"],
            "18446744073709551615 -9223372036854775808",
        ),
        (&["18446744073709551616", "1"], r#""18446744073709551616" "1""#),
        (&["$5", "10%"], r#""$5" "10%""#),
        (&["1", "#DIV/0!"], "1 null"),
        (&["1854093321.1700000001", "1.5"], r#""1854093321.1700000001" "1.5""#),
        (&["9007199254740993.0"], r#""9007199254740993.0""#),
        (&["1e-999"], r#""1e-999""#),
        (
            &["0.30000000000000004", "0.10000000000000001"],
            "0.30000000000000004 0.10000000000000001",
        ),
        (
            &["1.000000000000000056e-01", "2.500000000000000000"],
            "1.000000000000000056e-01 2.500000000000000000",
        ),
        (&["1e999"], r#""1e999""#),
        (&["1.234"], "1.234"),
        (&["192.168.100.200"], r#""192.168.100.200""#),
        (&["1,5", "a"], r#""1,5" "a""#),
    ] {
        assert_eq!(column(',', cells).as_deref(), Ok(expected));
    }
}

#[test]
fn a_number_with_too_many_digits_is_named() {
    let records = parse("t.csv", "a;b\n1,5;x\n0,12345678901234567890123;y\n").unwrap();
    let warning = records.columns()[0].warning("t.csv").unwrap();
    assert!(
        warning.starts_with("t.csv, line 3: ") && warning.contains("so many digits"),
        "{warning}"
    );
}

#[test]
fn long_quantities_are_named_unless_their_column_may_round() {
    let read = |name: &str| parse("t.csv", format!("{name},b\n3.3333333333333333,x\n")).unwrap();
    assert!(read("a").columns()[0].warning("t.csv").unwrap().contains("\"a:number\""));
    for (name, field) in [("a:number", "a"), ("ts", "ts")] {
        assert_eq!(read(name).json(0), format!(r#"{{"{field}":3.3333333333333333,"b":"x"}}"#));
    }
}

#[test]
fn ids_are_integers_in_javas_spelling_and_text_among_words() {
    for (cells, second) in [("1001.0\n1.2345678E7", "12345678"), ("abc\n1e+16", "\"1e+16\"")] {
        let records = parse("t.csv", format!("user\n{cells}\n")).unwrap();
        assert_eq!(records.json(1), format!(r#"{{"user":{second}}}"#));
    }
}

#[test]
fn an_unnamed_index_of_ids_is_not_dropped() {
    for id in ["007", "1854093321"] {
        let refusal = parse("t.csv", format!(",a,b\n{id},1,2\n")).err().unwrap().to_string();
        assert!(refusal.contains("column 1 has no name"), "{refusal}");
    }
}

#[test]
fn with_semicolons_a_decimal_comma_is_converted() {
    for (cells, expected) in [
        (&["1,5", "-0,25", "3", "1,5E+03"][..], "1.5 -0.25 3 1.5E+03"),
        (&["1.234,56", "1.234", "1.234.567", "1\u{a0}234,5"], "1234.56 1234 1234567 1234.5"),
        (&["1,234"], "1.234"),
        (&["1.234", "2.5"], "1.234 2.5"),
    ] {
        assert_eq!(column(';', cells).as_deref(), Ok(expected));
    }
}

#[test]
fn an_ambiguous_number_stops_with_its_line_and_the_fix() {
    for (separator, cells, fix) in [
        (',', ["2", "1,5"], "write 1.5,"),
        (',', ["2", "1,234"], "write 1234 or 1.2340"),
        (',', ["2", "1,234.56"], "write 1234.56"),
        ('\t', ["2", "1.234,56"], "write 1234.56,"),
        (',', ["2", "(5.25)"], "write it like -1234.5"),
        (',', ["2", "\u{2212}5"], "write it like -1234.5"),
        (',', ["2", ".05"], "write it like -1234.5"),
        (';', ["2", "1 200"], "write it like -1234.5"),
        (';', ["2", "1.234"], "write 1234 or 1.2340"),
        (';', ["2.5", "1,234"], "write 1234 or 1.2340"),
    ] {
        let message = column(separator, &cells).unwrap_err();
        assert!(
            message.starts_with(&format!("t.csv, line 3: {} in the column", cells[1])),
            "{message}"
        );
        assert!(message.contains(fix), "{message}");
    }
}

#[test]
fn any_text_gives_a_message_or_rows_of_valid_json() {
    const PIECES: [&str; 21] = [
        "a", "é", "0", "1", "234", ".", ",", ";", "\t", "\"", "\n", "\r", " ", "-", "e",
        "\u{feff}", "true", "sep=", ":text", "[", "{",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut rows = 0;
    for _ in 0..3000 {
        let mut text = String::from(["", "a;b\n", "a\n", "sep=;\na\n1"][random.usize(..4)]);
        text.extend((0..random.usize(..10)).map(|_| PIECES[random.usize(..PIECES.len())]));
        let lines = text.split(['\r', '\n']).count() as u64;
        if let Ok(records) = parse("t.jsonl", &text) {
            assert!(
                (0..records.len()).all(
                    |index| matches!(records.place(index), Place::Line(line) if line <= lines)
                ),
                "{text:?}"
            );
        }
        for json in parse("t.csv", &text).iter().flat_map(Records::iter) {
            assert!(
                serde_json::from_str::<serde_json::Value>(json).is_ok(),
                "{text:?} gave {json}"
            );
            rows += 1;
        }
    }
    assert!(rows > 500);
}
