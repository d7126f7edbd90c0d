//! What must hold for any bytes under any settings.

use access_log::{Config, Joiner, Parser};

/// Panics unless every way of reading `block` agrees.
pub fn check_block(config: &Config, block: &[u8]) {
    let [mut batched, mut single, mut explainer, mut scanner, mut prober] =
        std::array::from_fn(|_| Parser::with_config(config));
    let mut start = 0;
    batched.parse_batches(block, |batch| {
        for (range, verdict) in batch {
            let line = block[start..].split(|byte| *byte == b'\n').next().unwrap();
            assert_eq!(*range, start..start + line.len());
            assert_eq!(*verdict, single.parse(line), "{}", line.escape_ascii());
            assert_eq!(*verdict, explainer.explain(line).line, "{}", line.escape_ascii());
            start = range.end + 1;
        }
    });
    assert!(start >= block.len(), "the lines from byte {start} on are left out");

    scanner.scan_headers(block);
    assert_eq!(batched.header(), single.header(), "parse_batches and parse");
    assert_eq!(scanner.header(), single.header(), "scan_headers and parse");
    assert_eq!(&config.header_from_bytes(&single.header().to_bytes()), single.header());

    let mut before = None;
    for line in block.split(|byte| *byte == b'\n') {
        std::hint::black_box(prober.is_whole(line, before));
        prober.parse(line);
        before = Some(line);
    }

    let (mut joiner, mut parser, mut lines) = (Joiner::default(), Parser::with_config(config), 0);
    let mut take = |joiner: &mut Joiner, parser: &mut Parser| {
        while let Some(record) = joiner.pop() {
            parser.parse(&record.text);
            lines += record.lines;
        }
    };
    for line in block.split(|byte| *byte == b'\n') {
        joiner.push(line, 0, &mut parser);
        take(&mut joiner, &mut parser);
    }
    joiner.finish(&mut parser);
    take(&mut joiner, &mut parser);
    assert_eq!(lines, block.split(|byte| *byte == b'\n').count() as u64, "the joiner loses a line");
}
