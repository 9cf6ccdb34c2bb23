import nodemailer from "nodemailer";

const mail = { from: "a@example.com", to: "b@example.com", text: "Hei" };

export const cases = {
  SMTP: (api) => nodemailer.createTransport({ host: "127.0.0.1", port: new URL(api).port }).sendMail(mail),
};
