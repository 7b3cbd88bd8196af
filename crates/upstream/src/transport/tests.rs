use proptest::prelude::*;
use serde_json::{Value, json};

use crate::testing::{adversarial_json, seeded_config};
use crate::transport::{Line, Lines};

fn split(input: &[u8], chunk_size: usize, limit: usize) -> Vec<Line> {
    let (mut lines, mut found) = (Lines::default(), Vec::new());
    for mut chunk in input.chunks(chunk_size) {
        while !chunk.is_empty() {
            found.extend(lines.next(&mut chunk, |length| length <= limit));
        }
    }
    found
}

proptest! {
    #![proptest_config(seeded_config())]

    #[test]
    fn lines_do_not_depend_on_how_the_bytes_arrive(input in "[a\r\n]{0,24}", chunk_size in 1..8usize) {
        let plain = input.replace("\r\n", "\n").replace('\r', "\n");
        let mut expected: Vec<_> = plain.split('\n').map(|line| Line::Whole(line.into())).collect();
        expected.pop();
        prop_assert_eq!(split(input.as_bytes(), chunk_size, usize::MAX), expected);
    }

    #[test]
    fn an_oversized_reply_yields_its_id_and_the_next_line_is_intact(
        result in adversarial_json(),
        id: u64,
        prefix in "(data: )?",
        chunk_size in 1..40usize,
    ) {
        let reply = json!({"result": {"id": 1, "content": result}, "jsonrpc": "2.0", "id": id});
        let lines = split(format!("{prefix}{reply}\nnext\n").as_bytes(), chunk_size, 16);
        let [Line::Oversized(outline), Line::Whole(next)] = &lines[..] else { panic!("{lines:?}") };
        let outline: Value = serde_json::from_slice(outline).unwrap();
        prop_assert_eq!(outline, json!({"result": {}, "jsonrpc": "2.0", "id": id}));
        prop_assert_eq!(next, b"next");
    }
}
