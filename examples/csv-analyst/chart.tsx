import type { ReactNode } from "react";
import { z } from "zod";

export const chartSchema = z.object({
  title: z.string(),
  bars: z.array(z.object({ label: z.string(), value: z.number() })).max(30),
});

export type ChartData = z.infer<typeof chartSchema>;

export function Chart({ title, bars }: ChartData): ReactNode {
  const max = Math.max(...bars.map(({ value }) => Math.abs(value)));
  return (
    <table>
      <caption>{title}</caption>
      <tbody>
        {bars.map(({ label, value }, index) => (
          <tr key={index}>
            <th scope="row">{label}</th>
            <td>{value.toLocaleString()}</td>
            <td>
              <meter value={Math.abs(value)} max={max} aria-label={label} />
            </td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}
