import { useChat } from "@ai-sdk/react";
import { useRelayBrowser } from "@onemcp/ai-sdk/react";
import { StrictMode, useState, type ReactNode } from "react";
import { createRoot } from "react-dom/client";
import { Chart, chartSchema, type ChartData } from "./chart.tsx";
import { FilePicker } from "./file-picker.tsx";

async function fetchJson<Reply>(path: string): Promise<Reply> {
  const response = await fetch(path, { method: "POST" });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function App({ relayUrl }: { relayUrl: string }): ReactNode {
  const [chart, setChart] = useState<ChartData>();
  const { browser, state, tabId, reason } = useRelayBrowser(relayUrl, {
    getTicket: () => fetchJson("/api/ticket"),
    engine: "native",
    // An app with logins names the files by the user's ID.
    local: { name: "csv-analyst" },
    tools: {
      showChart: {
        description: "Shows a bar chart to the user.",
        inputSchema: chartSchema,
        execute: (data) => setChart(data),
      },
    },
  });
  const { messages, sendMessage, status, stop, error } = useChat();
  const isBusy = status === "submitted" || status === "streaming";
  // `tab` sends this request's runs and its chart to this tab, if the visitor has several.
  const askQuestion = (form: FormData): void =>
    void sendMessage({ text: String(form.get("question")) }, { body: { tab: tabId } });

  return (
    <main>
      <h1>CSV analyst</h1>
      <p>Choose a CSV and ask about it. The file stays in this browser: the agent sees only what its script returns.</p>
      {browser && <FilePicker files={browser.local} />}
      {messages.flatMap(({ id, role, parts }) =>
        parts.map((part, index) => {
          const key = `${id}:${index}`;
          if (part.type === "text")
            return (
              <p key={key} className={role}>
                {part.text}
              </p>
            );
          if (part.type !== "tool-run_js" || !("input" in part)) return null;
          return (
            <details key={key}>
              <summary>Script</summary>
              <pre>{(part.input as { code?: string } | undefined)?.code}</pre>
            </details>
          );
        }),
      )}
      {chart && <Chart {...chart} />}
      <form action={askQuestion}>
        <input name="question" aria-label="Question" defaultValue="What are the totals by group?" required />
        <button id="ask" disabled={isBusy || state !== "attached"}>
          Ask
        </button>
        <button id="stop" type="button" disabled={!isBusy} onClick={stop}>
          Stop
        </button>
      </form>
      <p role="alert">{error?.message ?? (state === "attached" ? "" : reason)}</p>
    </main>
  );
}

const { relayUrl } = await fetchJson<{ relayUrl: string }>("/api/settings");
createRoot(document.querySelector("#root")!).render(
  <StrictMode>
    <App relayUrl={relayUrl} />
  </StrictMode>,
);
