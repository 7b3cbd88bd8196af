use crate::harness::{Run, check_scripts};

#[tokio::test]
async fn files_take_text_bytes_and_values() {
    check_scripts(&[
        ("write('a', 'é'); write('a', '!', { mode: 'append' }); return read('/a')", "é!"),
        ("await write({ path: '/a', content: 'AP8=', encoding: 'base64' }); return [...await read('/a', 'bytes')]", "[0,255]"),
        ("await write('/a', new Uint8Array([1, 2, 3, 4]).subarray(1)); return read('/a', { position: 1, length: 1, encoding: 'hex' })", "03"),
        ("await write('/a', { a: 1n }); return read('/a')", r#"{"a":1}"#),
        ("await write('/a')", "! TypeError: There is nothing to write to /a: the data is undefined"),
        ("await write('/a', 'a\\nb\\r\\nc'); return [await read('/a', { offset: 1, limit: 1 }), await Array.fromAsync(fs.lines('/a'))]", r#"["b\r\n",["a","b","c"]]"#),
        ("await write('/a', ''); return [await fs.exists('/a'), await fs.exists('/b'), (await fs.stat('/a')).isFile()]", "[true,false,true]"),
        ("return read('/none').catch((e) => e.code)", "ENOENT"),
        ("const { writeFile, readFile } = require('node:fs/promises'); await writeFile('/a', 'x'); return Buffer.isBuffer(await readFile('/a'))", "true"),
        ("require('fs').readFile('/none', 'utf8', (e) => console.log(e.code))", "ENOENT\n"),
        ("require('fs').readFileSync('/a')", "! Error: fs.readFileSync is not available: files are asynchronous here. Use await fs.readFile(…), with the global fs."),
        ("const found = await search(/a+/i, { path: '/d', maxResults: 1 }); return [found[0].pattern, found[0].caseSensitive, found.matches[0].path, found.truncated]", r#"["a+",false,"/d",true]"#),
    ])
    .await;
}

#[tokio::test]
async fn a_file_larger_than_memory_is_read_by_lines() {
    let line = "é".repeat(500);
    let script = "let count = 0; for await (const line of fs.lines('/big')) count += line === 'é'.repeat(500); return count";
    let run = Run::new(script).memory(16);
    run.files.lock().unwrap().insert("/big".into(), format!("{line}\n").repeat(30_000).into());
    assert_eq!(run.text().await, "30000");
}
