//! Once a parser has met a format, it reads more lines of it without allocating.
#![expect(unsafe_code, reason = "an allocator cannot be written without it")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use access_log::{Line, Parser};

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn lines_cost_no_allocation() {
    let ncsa = r#"::1 - - [02/Mar/2026:10:00:00 +0000] "GET /a HTTP/1.1" 200 5 "-" "b" 0.012"#;
    let escaped = r#"::1 - - [02/Mar/2026:10:00:00 +0000] "GET http://A.b/\x41" 200 5 "-" "\"b""#;
    let json = r#"{"user_id":"u","timestamp":"2026-03-02T10:00:01Z","url":"\/a","status":200}"#;
    for (header, line) in [
        ("", ncsa),
        ("", escaped),
        ("", json),
        ("user_id,timestamp,url,status", "u,1772445600,\"/a\"\"b\",200"),
        ("#Fields: date time c-ip cs-uri-stem sc-status", "2026-03-02 10:00:00 ::1 /a 200"),
    ] {
        let (mut parser, block, mut events) = (Parser::new(), format!("{line}\n").repeat(100), 0);
        parser.parse(header.as_bytes());
        parser.parse_block(block.as_bytes(), |_, _| {});
        let before = ALLOCATIONS.get();
        parser.parse_block(block.as_bytes(), |_, line| {
            events += usize::from(matches!(line, Line::Event(_)));
        });
        assert_eq!((events, ALLOCATIONS.get() - before), (100, 0), "{line}");
    }
}
