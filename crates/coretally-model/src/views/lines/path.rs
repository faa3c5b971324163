//! The names of data, such as `Shard<u64>[3].lock`: a type or a variable, and then steps into it.

/// A type loses its innermost parameters until it is no longer than this.
const LONG_TYPE: usize = 20;
const ANY_INDEX: &str = "[_]";

/// Each character's position, with the number of brackets that are open before it.
fn nesting(text: &str) -> impl Iterator<Item = (usize, char, usize)> {
    let mut depth = 0_usize;
    text.char_indices().map(move |(at, letter)| {
        let before = depth;
        match letter {
            '<' | '(' | '[' | '{' => depth += 1,
            '>' if text[..at].ends_with('-') => {}
            '>' | ')' | ']' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        (at, letter, before)
    })
}

/// The type or variable, followed by each `.field` and `[index]`.
pub fn steps(path: &str) -> Vec<&str> {
    let is_start = |&(at, letter, depth): &_| at > 0 && depth == 0 && matches!(letter, '.' | '[');
    let starts = nesting(path).filter(is_start).map(|(at, ..)| at);
    let mut start = 0;
    let step = |end| &path[std::mem::replace(&mut start, end)..end];
    starts.chain([path.len()]).map(step).collect()
}

/// The path with `[_]` for each index, so that it names that field of every element.
pub fn general(path: &str) -> String {
    let steps = steps(path).into_iter().enumerate();
    String::from_iter(
        steps.map(|(at, step)| match at > 0 && step.starts_with('[') {
            true => ANY_INDEX,
            false => step,
        }),
    )
}

/// The path with a short type. A type is shortened in the same way for all its fields.
pub fn brief(path: &str) -> String {
    let root = steps(path)[0];
    let forms = [usize::MAX, 2, 1].map(|levels| with_levels(root, levels));
    let fitting = forms.iter().find(|form| form.chars().count() <= LONG_TYPE);
    format!("{}{}", fitting.unwrap_or(&forms[2]), &path[root.len()..])
}

/// Puts `…` in place of the parameters that are nested this deep.
fn with_levels(name: &str, levels: usize) -> String {
    let (mut short, mut depth) = (String::new(), 0_usize);
    for (at, letter) in name.char_indices() {
        depth = depth.saturating_sub(usize::from(letter == '>' && !name[..at].ends_with('-')));
        if depth < levels {
            short.push(letter);
        }
        if letter == '<' {
            depth += 1;
            short.extend((depth == levels).then_some('…'));
        }
    }
    short
}

/// Whether a user means this path. They may leave out its indices and its type's parameters.
pub fn is_meant(typed: &str, path: &str) -> bool {
    let plain = |text: &str| text.replace("...", "…").replace(char::is_whitespace, "");
    let (typed, path) = (plain(typed), plain(path));
    let (typed, path) = (steps(&typed), steps(&path));
    let forms = [usize::MAX, 2, 1].map(|levels| with_levels(path[0], levels));
    let is_root = |form: &String| *form == typed[0] || form.replace("<…>", "") == typed[0];
    let mut wanted = typed[1..].iter().peekable();
    let mut is_wanted = |step: &&str| match step.starts_with('[') {
        true => {
            wanted.next_if(|typed| typed.starts_with('['));
            true
        }
        false => wanted.next() == Some(step),
    };
    forms.iter().any(is_root) && path[1..].iter().all(&mut is_wanted) && wanted.next().is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHARD: &str = "RwLock<RawRwLock, HashMap<[u8; 4], fn() -> u8>>[12].raw.state";

    #[test]
    fn only_what_follows_the_type_is_a_step() {
        assert_eq!(steps(SHARD)[1..], ["[12]", ".raw", ".state"]);
        assert_eq!(steps("(heap, from a.rs:1)").len(), 1);
        assert_eq!(general("[u8; 4][7][1]"), "[u8; 4][_][_]");
    }

    #[test]
    fn a_long_type_loses_its_innermost_parameters() {
        assert_eq!(brief(SHARD), "RwLock<…>[12].raw.state");
        assert_eq!(brief("Arc<AtomicUsize>"), "Arc<AtomicUsize>");
        let nested = "Arc<RwLock<RawRwLock, u64>>.strong";
        assert_eq!(brief(nested), "Arc<RwLock<…>>.strong");
    }

    #[test]
    fn a_name_may_be_typed_as_it_is_printed_or_more_simply() {
        for typed in [
            SHARD,
            "RwLock<…>[_].raw.state",
            "RwLock<...>[].raw.state",
            " RwLock.raw.state",
        ] {
            assert!(is_meant(typed, SHARD), "{typed}");
        }
        for typed in [
            "",
            "RwLock.raw",
            "RwLock<u8>.raw.state",
            "RwLock.raw.state[_]",
        ] {
            assert!(!is_meant(typed, SHARD), "{typed}");
        }
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn any_text_is_the_sum_of_its_steps_and_means_itself(text in r"[<>\[\].(é…-]{0,30}") {
            assert_eq!(steps(&text).concat(), text);
            assert!(is_meant(&text, &text));
            assert_eq!(brief(&text).is_empty(), text.is_empty());
        }
    }
}
