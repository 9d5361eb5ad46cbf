//! The spelling under which names are compared.

/// Lower-case words joined by underscores, without quotes, and with an underscore before a leading
/// digit. Characters outside ASCII are kept, as letters that have no case.
pub fn snake_case(text: &str) -> String {
    let mut snake = String::with_capacity(text.len() + 8);
    let mut between_words = false;
    for (at, letter) in text.char_indices() {
        match letter {
            'a'..='z' | '0'..='9' | '\u{80}'.. => {}
            'A'..='Z' => between_words |= starts_word(text.as_bytes(), at),
            '\'' | '"' => continue,
            _ => {
                between_words = true;
                continue;
            }
        }
        let leading_digit = snake.is_empty() && letter.is_ascii_digit();
        if leading_digit || (between_words && !snake.is_empty()) {
            snake.push('_');
        }
        between_words = false;
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}

/// Whether the capital at `at` starts a word, as the S does in `webServer` and `HTTPServer`.
fn starts_word(text: &[u8], at: usize) -> bool {
    match text[..at].last() {
        Some(b'a'..=b'z') => true,
        Some(b'A'..=b'Z') => text.get(at + 1).is_some_and(u8::is_ascii_lowercase),
        _ => false,
    }
}
