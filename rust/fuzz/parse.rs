//! No text panics, valid JSON means what serde_json says, and no prefix of it passes as complete.
//! Reading exactly changes no value, and finds each rounded number.

#![no_main]

use serde_json::{Map, Value};
use toolmend_core::parse::{self, Builder, Markers, Options, Outermost, Result, Scalar};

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

    fn conflicts(&mut self, members: &Self::Members, key: &[u8], value: &Value) -> Result<bool> {
        Ok(members
            .get(&text(key))
            .is_some_and(|earlier| earlier != value))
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

fn options(cut_off: bool) -> Options {
    Options {
        cut_off,
        list_repairs: true,
        exact: true,
    }
}

/// One marker of each sort.
fn markers() -> Markers {
    Markers {
        tags: vec!["think".into()],
        pairs: vec![("◁think▷".into(), "◁/think▷".into())],
        lone: vec!["◁/think▷".into()],
        ends: vec!["<eos>".into(), "[e~[".into()],
    }
}

/// Spells a decimal with the input's bytes, as few texts would by chance.
fn check_decimal(bytes: &[u8]) {
    let [exponent, point, rest @ ..] = bytes else {
        return;
    };
    let digits: String = rest
        .iter()
        .take(20)
        .map(|b| char::from(b'0' + b % 10))
        .collect();
    let (whole, fraction) = digits.split_at(usize::from(*point) % (digits.len() + 1));
    let whole = whole.parse().unwrap_or(0u128);
    let literal = format!("{whole}.{fraction}0e-{:02}", exponent % 64);
    let literal = literal.replace(".0e", ".1e").replace("0e", "e");
    let value: f64 = literal.parse().unwrap();
    let (found, repairs) =
        parse::scan(format!("[{literal}]").as_bytes(), options(false), &mut Tree).unwrap();
    assert_eq!(found[0].0[0], value, "{literal}");
    let significant = |text: &str| {
        let digits = text.split('e').next().unwrap().replace('.', "");
        digits.trim_matches('0').to_owned()
    };
    let is_exact = significant(&literal) == significant(&Value::from(value).to_string());
    assert_eq!(repairs.is_empty(), is_exact, "{literal}");
}

libfuzzer_sys::fuzz_target!(init: parse::set_markers(markers()), |input: &str| {
    let bytes = input.as_bytes();
    check_decimal(bytes);
    let mut lacks_values = false;
    let sole = match parse::scan(bytes, options(false), &mut Tree) {
        Ok((mut found, repairs)) => {
            assert!(
                repairs
                    .iter()
                    .all(|repair| input.is_char_boundary(repair.at))
            );
            lacks_values = repairs.iter().any(|r| matches!(r.name, "comment_for_values" | "stray_argument"));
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
    let shortcut = parse::sole_value(bytes, &mut Tree);
    assert!(sole == shortcut || (lacks_values && shortcut.is_none()));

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
