const log = "2024-01-02 ERROR db: timeout\n2024-01-03 WARN api: slow é";
for (const { groups } of log.matchAll(/^(?<day>\S+) (?<level>\w+) (?<rest>.*)$/gm)) console.log({ ...groups });
console.log("$10 €20".match(/(?<=\$)\d+/)[0], "Crème".normalize("NFD").replace(/\p{Diacritic}/gu, ""), "a.b".replaceAll(".", "$&$&"));
// same as Node
