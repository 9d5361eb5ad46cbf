use super::*;

/// Seeded texts over few letters, so that ties and repeated runs are common.
fn texts(letters: &str, longest: usize, seed: u64) -> impl Iterator<Item = String> {
    let letters: Vec<char> = letters.chars().collect();
    let mut state = seed;
    let mut below = move |bound: usize| {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        (state >> 33) as usize % bound
    };
    std::iter::repeat_with(move || {
        (0..below(longest + 1))
            .map(|_| letters[below(letters.len())])
            .collect()
    })
}

fn key(text: &str) -> Key {
    Key::new(text).unwrap()
}

fn score(a: &str, b: &str) -> f64 {
    similarity(&Vec::from_iter(a.chars()), &Vec::from_iter(b.chars()))
}

#[test]
fn similarity_depends_on_argument_order_as_difflib_does() {
    assert_eq!(score("tide", "diet"), 0.25);
    assert_eq!(score("diet", "tide"), 0.5);
    assert_eq!(score("", ""), 1.0);
}

#[test]
fn popular_characters_start_no_match_in_long_texts() {
    assert_eq!(score("xa", &"a".repeat(199)), 2.0 / 201.0);
    assert_eq!(score("xa", &"a".repeat(200)), 0.0);
}

#[test]
fn short_and_long_texts_match_alike() {
    // Letters that `b` lacks take `a` past the bit-parallel limit and add no match.
    let filler = "-".repeat(65);
    for (a, b) in texts("abc", 64, 1).zip(texts("abc", 64, 2)).take(500) {
        let matched = |a: &str| (score(a, &b) * (a.len() + b.len()) as f64).round();
        assert_eq!(matched(&a), matched(&format!("{a}{filler}")), "{a} {b}");
    }
}

#[test]
fn every_instruction_set_ranks_as_scoring_every_key_does() {
    for (letters, longest) in [("ab_", 8), ("abcdefgh_019", 64), ("a_天气邮件查询?~", 12)] {
        let names: Vec<_> = texts(letters, longest, 3).take(200).collect();
        let index = Index::new(names.iter().map(|name| key(name)).collect());
        for asked in texts(letters, longest, 4)
            .take(30)
            .chain(names[..5].to_vec())
        {
            let scores = names.iter().map(|name| score(name, &asked)).enumerate();
            let mut all: Vec<_> = scores.map(|(index, score)| Hit { index, score }).collect();
            all.sort_by(|a, b| b.score.total_cmp(&a.score));
            for (limit, cutoff) in [
                (1, 0.85),
                (1, 0.0),
                (5, 0.0),
                (9, 0.5),
                (999, -1.0),
                (5, 1.0),
            ] {
                let above = all.iter().copied().filter(|hit| hit.score > cutoff);
                let expected: Vec<_> = above.take(limit).collect();
                assert_eq!(*index.rank(&key(&asked), limit, cutoff), expected);
                assert_eq!(
                    *index.rank_portable(&key(&asked), limit, cutoff, |_| true),
                    expected
                );
            }
        }
    }
}

#[test]
fn rank_many_keeps_the_order_of_its_queries() {
    let keys: Vec<_> = texts("abcdef", 9, 5)
        .take(1000)
        .map(|text| key(&text))
        .collect();
    let index = Index::new(keys[..50].to_vec());
    let one_by_one: Vec<_> = keys.iter().map(|key| index.rank(key, 2, 0.0)).collect();
    assert_eq!(index.rank_many(&keys, 2, 0.0), one_by_one);
}

#[test]
fn keys_hold_up_to_64_characters() {
    assert!(Key::new(&"天".repeat(64)).is_some());
    assert!(Key::new(&"a".repeat(65)).is_none());
}

#[test]
fn a_name_has_the_key_of_its_snake_case() {
    for name in texts("ab1_A-", 6, 6).take(2000) {
        let index = Index::new(vec![key(&snake_case(&name))]);
        let hits = index.rank(&Key::of_name(&name).unwrap(), 1, 0.0);
        assert_eq!(hits[0].score, 1.0, "{name}");
    }
}

#[test]
fn snake_case_splits_words() {
    assert_eq!(snake_case("HTTPServer's  v2Api!"), "http_servers_v2api");
    assert_eq!(snake_case("-3d 天气Now"), "_3d_天气now");
}

#[test]
fn near_words_are_one_edit_away() {
    let words = ["card", "cards", "care", "crad", "car", "dark", "scare"];
    let vocabulary = Vocabulary::new(words.map(String::from).to_vec());
    assert_eq!(vocabulary.near("card"), ["car", "cards", "care", "crad"]);
}
