//! The grammar's tables of cases are run from Python, on both backends. These test what only
//! this side has: byte offsets, the builder's contract and the shortcuts.

use super::text::Text;
use super::*;

/// Writes values as compact JSON, and fails on the string "fail".
struct Compact;

impl Builder for Compact {
    type Value = String;
    type Members = Vec<String>;

    fn scalar(&mut self, scalar: Scalar) -> Result<String> {
        Ok(match scalar {
            Scalar::String(b"fail") => return Err(Reason::Builder.at(0)),
            Scalar::String(bytes) => format!("{:?}", String::from_utf8_lossy(bytes)),
            Scalar::IntegerLiteral(bytes) => String::from_utf8_lossy(bytes).into(),
            Scalar::Null => "null".into(),
            Scalar::Boolean(value) => value.to_string(),
            Scalar::Integer(value) => value.to_string(),
            Scalar::Float(value) => format!("{value:?}"),
        })
    }

    fn array(&mut self, items: impl ExactSizeIterator<Item = String>) -> Result<String> {
        Ok(format!("[{}]", items.collect::<Vec<_>>().join(",")))
    }

    fn members(&mut self) -> Vec<String> {
        Vec::new()
    }

    fn insert(&mut self, members: &mut Vec<String>, key: &[u8], value: String) -> Result<()> {
        members.push(format!("{:?}:{value}", String::from_utf8_lossy(key)));
        Ok(())
    }

    fn object(&mut self, members: Vec<String>) -> String {
        format!("{{{}}}", members.join(","))
    }
}

const LISTING: Options = Options {
    cut_off: false,
    list_repairs: true,
    exact: false,
};

fn read(text: &str) -> Option<String> {
    sole_value(text.as_bytes(), &mut Compact)
}

fn reason(text: &str) -> Option<Reason> {
    let refusal = scan(text.as_bytes(), LISTING, &mut Compact).err()?;
    Some(refusal.reason)
}

#[test]
fn spans_and_repairs_count_bytes() {
    let (found, repairs) = scan("é {\"a\": 1,}".as_bytes(), LISTING, &mut Compact).unwrap();
    assert_eq!(found[..], [(r#"{"a":1}"#.to_owned(), 3..12)]);
    let repairs: Vec<_> = repairs.iter().map(|r| (r.name, r.at)).collect();
    assert_eq!(repairs, [("prose", 0), ("trailing_comma", 10)]);
}

#[test]
fn integers_keep_every_digit() {
    for digits in 1..30 {
        for sign in ["", "-"] {
            let text = format!("[{sign}{}]", "9".repeat(digits));
            assert_eq!(read(&text), Some(text));
        }
    }
}

#[test]
fn an_escaped_key_outlives_the_escaped_strings_in_its_value() {
    let text = r#"{"a\n":{"b\t":"c\""}}"#;
    assert_eq!(read(text).as_deref(), Some(text));
}

#[test]
fn a_run_stops_at_every_place_in_a_chunk() {
    for length in 0..50 {
        for (stop, tail) in [(b'"', 0), (b'\\', 20), (0x1F, 20), (0, 3)] {
            let mut bytes = vec![0xC3; length];
            bytes.push(stop);
            bytes.resize(length + 1 + tail, b' ');
            let mut copied = Vec::new();
            assert_eq!(Text(&bytes).plain_run_end(0, b'"'), length);
            assert_eq!(Text(&bytes).copy_plain_run(0, b'"', &mut copied), length);
            assert_eq!(copied, bytes[..length]);
        }
    }
}

#[test]
fn a_failing_builder_stops_the_parse() {
    assert_eq!(reason(r#"{"a": ["fail"]}"#), Some(Reason::Builder));
}

#[test]
fn limits_are_exact() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert_eq!(reason(&nested(MAX_DEPTH)), None);
    assert_eq!(reason(&nested(MAX_DEPTH + 1)), Some(Reason::TooDeep));
    assert_eq!(check_size(MAX_BYTES), Ok(()));
    assert_eq!(reason(&" ".repeat(MAX_BYTES + 1)), Some(Reason::TooLong));
}
