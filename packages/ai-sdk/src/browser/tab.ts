// This tab's identity and its storage, which both last through a reload.

const TAB_ID_KEY = "1mcp:tab";

let pageTabId: string | undefined;

/** `sessionStorage` throws if the browser blocks storage. The page then works, but not across a reload. */
export function useTabStorage<Result>(act: (storage: Storage) => Result): Result | undefined {
  try {
    return act(sessionStorage);
  } catch {
    return undefined;
  }
}

/** The ID is stored only between two pages, so that a duplicated tab, which copies the storage, gets its own. */
export function getTabId(): string {
  if (pageTabId !== undefined) return pageTabId;
  const id =
    useTabStorage((storage) => storage.getItem(TAB_ID_KEY)) ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  const removeStoredId = (): void => useTabStorage((storage) => storage.removeItem(TAB_ID_KEY));
  removeStoredId();
  addEventListener("pageshow", removeStoredId);
  addEventListener("pagehide", () => useTabStorage((storage) => storage.setItem(TAB_ID_KEY, id)));
  return (pageTabId = id);
}

/** Returns the query that tells the relay about this tab. */
export function formatTabQuery(): string {
  const { timeZone } = new Intl.DateTimeFormat().resolvedOptions();
  return String(new URLSearchParams({ tab: getTabId(), hidden: String(document.hidden), timeZone }));
}
