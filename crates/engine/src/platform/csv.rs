//! Splits CSV into records, one chunk at a time.

use std::cell::RefCell;

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};
use rquickjs::{Array, Ctx, Function, Result};

use crate::text::Text;

/// The record in progress is `text[..text_length]`, split at `ends[..field_count]`.
struct RecordParser {
    reader: Reader,
    text: Vec<u8>,
    text_length: usize,
    ends: Vec<usize>,
    field_count: usize,
}

/// Returns a function that takes the next piece of text, and returns the records that it completes.
pub fn create_parser<'js>(ctx: Ctx<'js>, delimiter: u8) -> Result<Function<'js>> {
    let reader = ReaderBuilder::new().delimiter(delimiter).build();
    let parser = RefCell::new(RecordParser {
        reader,
        text: vec![0; 1024],
        text_length: 0,
        ends: vec![0; 64],
        field_count: 0,
    });
    Function::new(ctx, move |ctx: Ctx<'js>, Text(text): Text| {
        parser.borrow_mut().parse(&ctx, text.as_bytes())
    })
}

impl RecordParser {
    fn parse<'js>(&mut self, ctx: &Ctx<'js>, mut input: &[u8]) -> Result<Array<'js>> {
        let (records, mut record_count) = (Array::new(ctx.clone())?, 0);
        // The reader takes empty input as the end of the file.
        while !input.is_empty() {
            let (text, ends) = (&mut self.text[self.text_length..], &mut self.ends[self.field_count..]);
            let (result, read_length, text_length, field_count) = self.reader.read_record(input, text, ends);
            input = &input[read_length..];
            self.text_length += text_length;
            self.field_count += field_count;
            match result {
                ReadRecordResult::OutputFull => self.text.resize(self.text.len() * 2, 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(self.ends.len() * 2, 0),
                ReadRecordResult::Record => {
                    records.set(record_count, self.take_record(ctx)?)?;
                    record_count += 1;
                }
                ReadRecordResult::InputEmpty | ReadRecordResult::End => {}
            }
        }
        Ok(records)
    }

    fn take_record<'js>(&mut self, ctx: &Ctx<'js>) -> Result<Array<'js>> {
        let (fields, mut start) = (Array::new(ctx.clone())?, 0);
        for (index, &end) in self.ends[..self.field_count].iter().enumerate() {
            fields.set(index, &*String::from_utf8_lossy(&self.text[start..end]))?;
            start = end;
        }
        (self.text_length, self.field_count) = (0, 0);
        Ok(fields)
    }
}
