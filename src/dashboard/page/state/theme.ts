// The page follows the system's theme until the user picks one.
const KEY = "heddle-theme";
const { style } = document.documentElement;

style.colorScheme = localStorage.getItem(KEY) ?? "";

export function toggleTheme(): void {
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
  localStorage.setItem(KEY, style.colorScheme);
}
