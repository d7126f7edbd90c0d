//! `sessionize query`, `export` and `serve`. They take no lock, and so work while another process writes.

use std::io::{self, ErrorKind, IsTerminal, Write};

use anyhow::{Error, Result};
use sessionize_report::{Export, Exposure, Filters, Format, Question, Reader};

use crate::cli::{ExportArgs, ExportFormat, QueryArgs, ServeArgs, wrong_usage};
use crate::console;
use crate::reading::{self, with_advice};

pub(crate) fn query(args: &QueryArgs) -> Result<Vec<Error>> {
    let question = Question::parse(&args.question, args.words()).map_err(with_advice)?;
    let mut options = reading::options(args.resources.get(), Exposure::Raw);
    options.keeps_columns = false;
    let answer = Reader::new(&args.output.out, options).ask(&question).map_err(with_advice)?;
    if !args.output.json {
        answer.notes.iter().for_each(console::note);
    }
    match args.csv {
        true if io::stdout().is_terminal() => console::print(answer.to_csv().trim_end()),
        true => console::print_document(answer.to_csv().as_bytes()),
        false => console::print_result(&answer, args.output.json, false),
    }?;
    Ok(Vec::new())
}

pub(crate) fn export(args: &ExportArgs) -> Result<Vec<Error>> {
    let (mut export, rows, is_terminal) =
        (Export::default(), &args.rows, io::stdout().is_terminal());
    (export.table, export.columns) = (args.table.clone(), args.columns.clone());
    export.filters = Filters::parse(&rows.filter).map_err(with_advice)?;
    (export.period.since, export.period.until) = (rows.since.clone(), rows.until.clone());
    (export.period.period, export.period.timezone) = (rows.period.clone(), rows.timezone.clone());
    export.format = match args.format {
        ExportFormat::Csv if args.raw => Format::RawCsv,
        ExportFormat::Csv => Format::Csv,
        ExportFormat::Jsonl => Format::JsonLines,
        ExportFormat::Parquet if is_terminal => wrong_usage("Parquet is binary; add >FILE"),
        ExportFormat::Parquet => Format::Parquet,
    };
    let mut options = reading::options(args.resources.get(), Exposure::Raw);
    options.keeps_columns = false;
    let out: &mut (dyn Write + Send) = if is_terminal { &mut Terminal } else { &mut io::stdout() };
    match Reader::new(&args.out, options).export(&export, out) {
        Err(sessionize_report::Error::Write(cause)) if cause.kind() == ErrorKind::BrokenPipe => {}
        written => written.map_err(with_advice)?,
    }
    Ok(Vec::new())
}

/// Standard output, with what a terminal would obey escaped. Each write is whole rows.
struct Terminal;

impl Write for Terminal {
    fn write(&mut self, rows: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(rows);
        io::stdout()
            .write_all(console::printable(text.trim_start_matches('\u{feff}')).as_bytes())?;
        Ok(rows.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

pub(crate) fn serve(args: &ServeArgs) -> Result<Vec<Error>> {
    let options =
        reading::options(args.resources.get(), reading::exposure(args.access.show_addresses));
    let reader = Reader::new(&args.out, options);
    // A mistyped --out should fail here, and not in the browser.
    Question::parse("visits", [("measures", "visits")])
        .and_then(|it| reader.ask(&it))
        .map_err(with_advice)?;
    reading::serve(args.listen, "--listen", &args.access, reader, ())?;
    loop {
        std::thread::park();
    }
}
