//! Writes untrusted text to stdout and stderr. A closed pipe, as with `| head`, is not an error.

use std::io::{IsTerminal, Write};

use onemcp_protocol::step::OutputStream;

/// Prints one formatted line to stdout, with unprintable characters escaped.
macro_rules! print_line {
    ($($format:tt)*) => {{
        use std::io::Write as _;
        let _ = writeln!(std::io::stdout(), "{}", onemcp_text::escape_unprintable(&format!($($format)*)));
    }};
}
pub(crate) use print_line;

/// Writes a script's or a tool's text. Control characters are replaced on a terminal, and kept in a pipe.
pub fn write_output(stream: OutputStream, text: &str) {
    match stream {
        OutputStream::Stdout => write_text(std::io::stdout(), text),
        OutputStream::Stderr => write_text(std::io::stderr(), text),
    }
}

fn write_text(mut writer: impl Write + IsTerminal, text: &str) {
    let is_control = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
    let _ = if writer.is_terminal() {
        writer.write_all(text.replace(is_control, "\u{fffd}").as_bytes())
    } else {
        writer.write_all(text.as_bytes())
    };
}
