//! No text panics, valid JSON means what serde_json says, and no prefix of it passes as complete.

#![no_main]

use serde_json::{Map, Value};
use toolmend_core::parse::{self, Builder, Options, Outermost, Result, Scalar};

struct Tree;

impl Builder for Tree {
    type Value = Value;
    type Members = Map<String, Value>;

    fn scalar(&mut self, scalar: Scalar) -> Result<Value> {
        Ok(match scalar {
            Scalar::Null => Value::Null,
            Scalar::Boolean(value) => value.into(),
            Scalar::Integer(value) => value.into(),
            Scalar::IntegerLiteral(literal) => serde_json::from_slice(literal).unwrap_or_default(),
            Scalar::Float(value) => value.into(),
            Scalar::String(bytes) => text(bytes).into(),
        })
    }

    fn array(&mut self, items: impl ExactSizeIterator<Item = Value>) -> Result<Value> {
        Ok(items.collect())
    }

    fn members(&mut self) -> Self::Members {
        Map::new()
    }

    fn insert(&mut self, members: &mut Self::Members, key: &[u8], value: Value) -> Result<()> {
        members.insert(text(key), value);
        Ok(())
    }

    fn object(&mut self, members: Self::Members) -> Value {
        members.into()
    }
}

/// Panics unless the bytes are UTF-8 but for surrogates, which is what Python can decode.
fn text(bytes: &[u8]) -> String {
    let mut bytes = bytes.to_vec();
    for at in 1..bytes.len() {
        if bytes[at - 1] == 0xED {
            bytes[at] &= !0x20;
        }
    }
    String::from_utf8(bytes).expect("a string was cut inside a character")
}

libfuzzer_sys::fuzz_target!(|input: &str| {
    let bytes = input.as_bytes();
    let options = |cut_off| Options {
        cut_off,
        list_repairs: true,
    };
    let sole = match parse::scan(bytes, options(false), &mut Tree) {
        Ok((mut found, repairs)) => {
            assert!(
                repairs
                    .iter()
                    .all(|repair| input.is_char_boundary(repair.at))
            );
            found
                .pop()
                .filter(|_| found.is_empty())
                .map(|(value, _)| value)
        }
        Err(refusal) => {
            assert!(input.is_char_boundary(refusal.at));
            None
        }
    };
    assert_eq!(sole, parse::sole_value(bytes, &mut Tree));

    for kind in [Outermost::Value, Outermost::CallArguments] {
        if let Ok((_, end, _)) = parse::read_at(bytes, 0, kind, options(true), &mut Tree) {
            assert!(input.is_char_boundary(end));
        }
    }

    // serde_json reads -0 as a float, and Python as an integer.
    if let Ok(object @ Value::Object(_)) = serde_json::from_str(input)
        && !input.contains("-0")
    {
        assert_eq!(sole, Some(object));
        let json = input.trim();
        for (end, _) in json.char_indices().skip(1) {
            assert!(parse::scan(&json.as_bytes()[..end], options(true), &mut Tree).is_err());
        }
    }
});
