//! Reads `{id, source}` lines, evaluates each in a new runtime, and writes `{id, ms, result}`.

use std::time::Instant;

use rquickjs::{Context, Object, Runtime, Value};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for line in std::io::stdin().lines() {
        let (line, began) = (line?, Instant::now());
        Context::full(&Runtime::new()?)?.with(|context| {
            let message: Object = context.json_parse(line)?.get()?;
            message.set("result", context.eval::<Value, _>(message.get::<_, String>("source")?)?)?;
            message.set("ms", began.elapsed().as_secs_f64() * 1000.0)?;
            let reply = context.json_stringify(message)?.expect("an object has a JSON form");
            reply.to_string().map(|reply| println!("{reply}"))
        })?;
    }
    Ok(())
}
