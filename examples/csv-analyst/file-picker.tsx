import type { LocalFiles } from "@onemcp/ai-sdk/browser";
import { useEffect, useState, type ReactNode } from "react";

const PATH = "/local/data.csv";

/** Stores the visitor's file in this browser, where it is found again on a return visit. */
export function FilePicker({ files }: { files: LocalFiles }): ReactNode {
  const [message, setMessage] = useState("");

  async function updateFiles(change?: Promise<unknown>): Promise<void> {
    try {
      if (change) setMessage("Saving…");
      await change;
      const file = (await files.list()).find(({ path }) => path === PATH);
      setMessage(file ? `This browser holds your file of ${file.size.toLocaleString()} bytes.` : "No file is stored.");
    } catch (error) {
      setMessage(String(error));
    }
  }

  function storeFile(file: File | undefined): void {
    if (!file) return;
    void files.persist();
    void updateFiles(files.write(PATH, file));
  }

  useEffect(() => void updateFiles(), [files]);

  return (
    <section>
      <input
        id="file"
        type="file"
        accept=".csv"
        aria-label="CSV file"
        onChange={({ target }) => storeFile(target.files?.[0])}
      />
      <p>
        <output>{message}</output> <button onClick={() => updateFiles(files.clear())}>Remove</button>
      </p>
    </section>
  );
}
